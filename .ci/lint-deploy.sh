#!/usr/bin/env bash
# Checks what ships beside the programs: the chart, alerts, health check, workflow, scripts and licences.
# Tools that are not on PATH are fetched once, from conda-forge and Debian.
set -euo pipefail
cd "$(dirname "$0")/.."

tools=${XDG_CACHE_HOME:-$HOME/.cache}/olm-rs/linters
PATH=$PATH:$tools/bin:$tools/debian/usr/bin
if ! hash helm lua actionlint shellcheck cargo-deny 2>/dev/null; then
  micromamba create --yes --quiet --prefix "$tools" --channel conda-forge \
    kubernetes-helm lua actionlint shellcheck cargo-deny
fi
if ! hash promtool 2>/dev/null; then
  # Unpacked, since installing the package would start a server.
  ((EUID != 0)) || apt-get update -qq
  mkdir -p "$tools/debian"
  (cd "$tools/debian" && apt-get download prometheus && dpkg --extract prometheus_*.deb . && rm prometheus_*.deb)
fi

helm lint --strict --quiet charts/olm
promtool test rules charts/tests/alerts.yaml
lua contrib/argocd/health_test.lua
actionlint .github/workflows/*.yaml
shellcheck charts/generate.sh .ci/*.sh
# Advisories need the network, so the release workflow checks those.
cargo-deny check bans licenses sources
