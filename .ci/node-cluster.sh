#!/usr/bin/env bash
# Builds both images, installs the chart on a one-node cluster with real pods, and checks it as a user would.
#
#   .ci/node-cluster.sh [FOLDER]    # with the binaries in FOLDER, by default target/release
#
# NODE_CLUSTER names the program that provides the cluster. Where that cannot start one, this is skipped.
set -euo pipefail
self=$(realpath "$0")
binaries=$(realpath "${1:-$(dirname "$self")/../target/release}")
cd "$(dirname "$self")/.."

registry=registry.test:5000
system=(--namespace olmv1-system)

step() { echo "== ${SECONDS}s: $*"; }
fail() { echo "FAILED: $*" >&2; exit 1; }

# eventually CMD...: retries for a minute, and then shows why it failed.
eventually() {
  local deadline=$((SECONDS + 60))
  until "$@" >/dev/null 2>&1; do
    ((SECONDS < deadline)) || { "$@"; return; }
    sleep 0.5
  done
}

build_images() {
  local base file pair context
  context=$work/dist/$(dpkg --print-architecture)
  # Nothing can be pulled here, so the base image is a stand-in with the same libraries and roots.
  base=$(buildah from scratch)
  for file in $(ldd "$binaries"/{catalogd,operator-controller} | grep -o '/[^ ]*\.so[^ ]*' | sort -u) \
    /etc/ssl/certs/ca-certificates.crt; do
    buildah copy --quiet "$base" "$(realpath "$file")" "$file"
  done
  buildah commit --quiet --rm "$base" gcr.io/distroless/cc-debian12:nonroot
  mkdir -p "$context"
  cp "$(command -v helm)" "$context"
  for pair in catalogd:catalogd controller:operator-controller; do
    strip -o "$context/${pair#*:}" "$binaries/${pair#*:}"
    buildah build --quiet --pull-never --file "Dockerfile.${pair%:*}" --target prebuilt \
      --build-arg "TARGETARCH=${context##*/}" --tag "$registry/${pair#*:}:ci" "$work"
    buildah push --quiet --compression-level=1 "$registry/${pair#*:}:ci"
  done
}

# push NAME FOLDER...: an image of those folders of $work.
push() {
  tar -C "$work" -cf "$work/layer.tar" "${@:2}"
  crane append --oci-empty-base -f "$work/layer.tar" -t "$registry/$1" 2>/dev/null
}

# The package "greeting". Its bundle is named at a registry that does not exist, so only a mirror gives it.
push_catalog() {
  mkdir "$work"/{configs,manifests,metadata}
  echo 'annotations: {operators.operatorframework.io.bundle.package.v1: greeting}' >"$work/metadata/annotations.yaml"
  cat >"$work/manifests/csv.yaml" <<CSV
apiVersion: operators.coreos.com/v1alpha1
kind: ClusterServiceVersion
metadata: {name: greeting.v1.0.0}
spec:
  version: 1.0.0
  installModes: [{type: AllNamespaces, supported: true}]
  install:
    strategy: deployment
    spec:
      deployments:
      - name: greeting
        spec:
          selector: {matchLabels: {app: greeting}}
          template:
            metadata: {labels: {app: greeting}}
            spec: {terminationGracePeriodSeconds: 1, containers: [{name: main, image: "$registry/pause"}]}
CSV
  cat >"$work/configs/catalog.yaml" <<CATALOG
---
{schema: olm.package, name: greeting, defaultChannel: stable}
---
{schema: olm.channel, package: greeting, name: stable, entries: [{name: greeting.v1.0.0}]}
---
schema: olm.bundle
package: greeting
name: greeting.v1.0.0
image: origin.test/greeting:1.0.0
properties: [{type: olm.package, value: {packageName: greeting, version: 1.0.0}}]
CATALOG
  push mirror/greeting:1.0.0 manifests metadata
  push catalog:ci configs
  crane mutate "$registry/catalog:ci" --label operators.operatorframework.io.index.configs.v1=/configs 2>/dev/null
}

install_chart() {
  cat >"$work/values.yaml" <<VALUES
image: {registry: "$registry", tag: ci}
pull:
  caConfigMap: registry-ca
  registriesConf: |
    [[registry]]
    prefix = "origin.test"
    location = "$registry/mirror"
defaultCatalog: {enabled: true, name: first, image: "$registry/catalog:ci"}
expose: {service: {type: NodePort}}
readers: [{kind: User, name: reader}]
delegationPolicy: true
catalogd:
  # One scenario waits out the lease of a leader that was killed.
  extraArgs: [--leader-elect-lease-duration=15s, --leader-elect-renew-deadline=10s, --leader-elect-retry-period=2s]
VALUES
  helm install olm charts/olm --values "$work/values.yaml" >/dev/null
  # The pods wait for this, and the chart creates its namespace.
  kubectl "${system[@]}" create configmap registry-ca --from-file="$NODE_CLUSTER_DIR/ca.crt"
  kubectl "${system[@]}" wait --for=condition=Available deployment --all --timeout=90s
  kubectl wait --for=condition=Serving clustercatalog/first --timeout=60s
}

install_operator() {
  kubectl create -f - <<EXTENSION
apiVersion: olm.operatorframework.io/v1
kind: ClusterExtension
metadata: {name: greeting}
spec: {namespace: default, source: {sourceType: Catalog, catalog: {packageName: greeting}}}
EXTENSION
  kubectl wait --for=condition=Ready clusterextension/greeting --timeout=60s
}

fetch() { curl --silent --show-error --max-time 10 --cacert "$work/ca.crt" "$@"; }
reads() { fetch --fail --header "Authorization: Bearer $token" "$1/api/v1/all" | grep greeting >/dev/null; }

# As someone who has only the reader's roles.
check_access() {
  local forward url
  kubectl --as reader "${system[@]}" get configmap olmv1-ca -o 'jsonpath={.data.ca\.crt}' >"$work/ca.crt"
  token=$(kubectl --as reader "${system[@]}" create token catalog-reader --audience catalogd)
  kubectl wait '--for=jsonpath={.status.urls.external[0].type}=NodePort' clustercatalog/first
  node_port=$(kubectl --as reader get clustercatalog first -o 'jsonpath={.status.urls.external[0].url}')
  kubectl --as reader "${system[@]}" port-forward service/catalogd-service 8443:443 >/dev/null &
  forward=$!
  for url in "$node_port" https://localhost:8443/catalogs/first; do
    eventually reads "$url"
    [[ $(fetch --output /dev/null --write-out '%{http_code}' "$url/api/v1/all") == 401 ]] ||
      fail "$url is open without a token"
  done
  kill "$forward"
}

check_metrics() {
  local server scraper
  kubectl create serviceaccount scraper
  kubectl create clusterrolebinding scraper --clusterrole catalogd-metrics-reader --serviceaccount default:scraper
  scraper=$(kubectl create token scraper)
  for server in catalogd:7443 operator-controller:8443; do
    kubectl "${system[@]}" get secret "${server%:*}-tls" -o 'jsonpath={.data.ca\.crt}' | base64 -d >"$work/metrics.crt"
    eventually curl --fail --silent --show-error --cacert "$work/metrics.crt" --output "$work/metrics" \
      --header "Authorization: Bearer $scraper" "https://${server%:*}-service.olmv1-system.svc:${server#*:}/metrics"
    grep -q '^rest_client_requests_total' "$work/metrics"
  done
}

check_rolling_restart() {
  local clients=() client
  for client in 1 2; do
    until [[ -e $work/restarted ]]; do
      if reads "$node_port"; then echo ok; else echo failed; fi
    done >"$work/load-$client" &
    clients+=($!)
  done
  kubectl "${system[@]}" get pods -l app.kubernetes.io/name=catalogd -o name >"$work/old-pods"
  kubectl "${system[@]}" rollout restart deployment/catalogd-controller-manager
  xargs kubectl "${system[@]}" wait --for=delete --timeout=90s <"$work/old-pods"
  touch "$work/restarted"
  wait "${clients[@]}"
  sort "$work"/load-* | uniq -c
  [[ $(sort -u "$work"/load-*) == ok ]] || fail "requests failed during the restart"
}

running_operator() {
  kubectl get pods -l app=greeting --field-selector status.phase=Running \
    -o 'jsonpath={.items[0].metadata.uid} {.items[0].metadata.deletionTimestamp}'
}

servers_are_gone() {
  local left
  left=$(kubectl "${system[@]}" get deployments,pods -o name) && [[ -z $left ]]
}

check_reinstall() {
  local before
  before=$(running_operator)
  helm upgrade olm charts/olm --reset-then-reuse-values >/dev/null
  helm uninstall olm >/dev/null
  eventually servers_are_gone || fail "the servers are left"
  kubectl "${system[@]}" delete leases --all
  helm install olm charts/olm --values "$work/values.yaml" --wait --timeout=90s >/dev/null
  # Only a controller that runs again can observe a new generation.
  kubectl patch clusterextension greeting --type=merge --patch '{"spec": {"progressDeadlineMinutes": 10}}'
  kubectl wait --for=condition=Ready clusterextension/greeting --timeout=60s
  [[ $(running_operator) == "$before" ]] || fail "the operator was restarted"
}

plugin() { PATH=$binaries:$PATH .ci/plugin.sh "$@"; }

# Leaves nothing of the chart, so that the plugin starts from a bare cluster. That has no mirror either.
check_plugin_from_scratch() {
  kubectl delete clusterextensions,clustercatalogs --all --timeout=60s
  helm uninstall olm >/dev/null
  kubectl delete --ignore-not-found -f api/crds -f kubectl-operator/manifests/operatorconditions.yaml
  kubectl delete namespace olmv1-system --timeout=90s
  sed -i "s|origin.test|$registry/mirror|" "$work/configs/catalog.yaml"
  push catalog:plain configs
  crane mutate "$registry/catalog:plain" --label operators.operatorframework.io.index.configs.v1=/configs 2>/dev/null
  plugin bare "$registry" "$NODE_CLUSTER_DIR/ca.crt" "$registry/catalog:plain"
}

diagnose() {
  kubectl get pods,clustercatalogs,clusterextensions --all-namespaces
  kubectl get events --all-namespaces --field-selector type=Warning | tail -n 20
  kubectl "${system[@]}" logs -l app.kubernetes.io/part-of=olm --prefix --tail=20
}

inside() {
  work=$NODE_CLUSTER_DIR/work
  mkdir "$work"
  trap '(($? == 0)) || diagnose >&2' EXIT
  step "images" && build_images
  step "a catalog" && push_catalog
  step "helm install" && install_chart
  step "an operator" && install_operator
  step "curl by NodePort and by port-forward" && check_access
  step "metrics" && check_metrics
  step "the plugin, by each route" && plugin routes
  step "a rolling restart under load" && check_rolling_restart
  step "cargo xtask e2e" && OLM_E2E_REGISTRY=$registry cargo xtask e2e
  step "helm upgrade, uninstall and install" && check_reinstall
  step "the plugin, from a bare cluster" && check_plugin_from_scratch
  step "passed"
}

outside() {
  local node_cluster=${NODE_CLUSTER:-../shared/node-cluster}
  # Before the cluster is up, where nothing can be downloaded and CPU is scarce.
  cargo xtask tools >/dev/null
  cargo test --workspace --test pods --no-run
  if ! NODE_CLUSTER_DIR=$("$node_cluster" up); then
    echo "SKIPPED: $node_cluster cannot start a cluster on this machine"
    return
  fi
  export NODE_CLUSTER_DIR
  # shellcheck disable=SC2064 # The variable is local.
  trap "$(printf %q "$node_cluster") down" EXIT
  trap 'exit 1' HUP INT TERM
  OLM_INSIDE_CLUSTER=1 timeout --foreground "${OLM_CLUSTER_SECONDS:-600}" "$node_cluster" exec "$self" "$binaries"
}

if [[ -v OLM_INSIDE_CLUSTER ]]; then inside; else outside; fi
