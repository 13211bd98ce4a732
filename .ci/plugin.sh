#!/usr/bin/env bash
# The plugin's checks that need pods. .ci/node-cluster.sh runs them inside its cluster.
#
#   .ci/plugin.sh routes                          # with the chart installed, and a catalog of "greeting"
#   .ci/plugin.sh bare REGISTRY CA_FILE CATALOG   # on a cluster without olm-rs
set -euo pipefail

fail() { echo "FAILED: $*" >&2; exit 1; }

routes() {
  local user route
  for user in "" --as=reader; do
    for route in "" --via={external,port-forward,proxy}; do
      # shellcheck disable=SC2086 # An empty one is no argument.
      [[ $(kubectl operator search greeting -o name $user $route) == greeting ]] || fail "search $user $route"
    done
  done
  kubectl operator catalog export first --as=reader --via=proxy | grep -F greeting.v1.0.0 >/dev/null
  # Each route that makes its own TLS connection refuses a certificate from another authority.
  for route in external port-forward; do
    said=$(kubectl operator search --via="$route" --catalogd-ca "$NODE_CLUSTER_DIR/ca.crt" 2>&1) && fail "$route trusts anyone"
    [[ $said == *certificate* ]] || fail "$route: $said"
  done
}

bare() {
  kubectl operator olm install --registry "$1" --tag ci --pull-ca "$2" --timeout 90s
  kubectl operator catalog add second "$3" --timeout 60s
  kubectl operator install greeting --timeout 60s
  kubectl --namespace greeting wait --for=condition=Ready pod --all --timeout=10s
  kubectl operator olm status
}

"$@"
