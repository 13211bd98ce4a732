#!/usr/bin/env bash
# Lints and type-checks the console's script. Only this needs Node; building the product does not.
set -euo pipefail
cd "$(dirname "${BASH_SOURCE[0]}")/../kubectl-operator/src/console/assets"

# Undefined names are left to tsc, which knows the browser's.
rules='{
  curly: [error, multi-line], eqeqeq: error, no-empty: error, no-eval: error, no-fallthrough: error,
  no-implied-eval: error, no-new-func: error, no-shadow: error, no-unreachable: error, no-unused-vars: error,
  no-var: error, prefer-const: [error, {destructuring: all}],
  no-restricted-properties: [error, {property: innerHTML}, {property: insertAdjacentHTML}]
}'
npx --yes eslint@9.39.1 --no-config-lookup --max-warnings 0 --rule "${rules//$'\n'/}" console.js
npx --yes --package typescript@5.9.3 tsc --allowJs --checkJs --noEmit --strict --target es2022 \
  --lib es2022,dom,dom.iterable console.js
