# The release workflow fills in the variables, and attaches the result to the release.
apiVersion: krew.googlecontainertools.github.com/v1alpha2
kind: Plugin
metadata:
  name: operator
spec:
  version: v${VERSION}
  homepage: ${HOMEPAGE}
  shortDescription: Find, install and upgrade operators with olm-rs
  description: |
    Searches a cluster's catalogs, and installs, upgrades, rolls back and removes
    operators with their dependencies. Previews each change, migrates from
    OLM v0, and builds bundles and catalogs without a container engine.
  caveats: |
    A cluster without olm-rs gets it with: kubectl operator olm install
  platforms:
    - selector: {matchLabels: {os: linux, arch: amd64}}
      uri: ${DOWNLOADS}/olm-rs-linux-amd64.tar.gz
      sha256: "${SHA256_linux_amd64}"
      bin: kubectl-operator
      files: [{from: kubectl-operator, to: .}, {from: LICENSE, to: .}]
    - selector: {matchLabels: {os: linux, arch: arm64}}
      uri: ${DOWNLOADS}/olm-rs-linux-arm64.tar.gz
      sha256: "${SHA256_linux_arm64}"
      bin: kubectl-operator
      files: [{from: kubectl-operator, to: .}, {from: LICENSE, to: .}]
    - selector: {matchLabels: {os: darwin, arch: arm64}}
      uri: ${DOWNLOADS}/olm-rs-darwin-arm64.tar.gz
      sha256: "${SHA256_darwin_arm64}"
      bin: kubectl-operator
      files: [{from: kubectl-operator, to: .}, {from: LICENSE, to: .}]
