# Publishes binaries, images, the chart and a plain manifest for a tag such as v0.1.0.
name: release

on:
  push:
    tags: ["v[0-9]+.[0-9]+.[0-9]+*"]

permissions:
  contents: read

defaults:
  run:
    shell: bash

jobs:
  check:
    runs-on: ubuntu-24.04
    steps:
      - uses: actions/checkout@v4
        with: {persist-credentials: false}
      - name: The tag is the chart's version, which the tests tie to the programs'
        run: 'grep -Fx "appVersion: ${GITHUB_REF_NAME#v}" charts/olm/Chart.yaml'
      - uses: EmbarkStudios/cargo-deny-action@v2
      - run: rustup update stable && cargo xtask test

  binaries:
    strategy:
      matrix:
        include:
          # The oldest runners, because the images' C library must be no older than theirs.
          - {runner: ubuntu-22.04, os: linux, arch: amd64, servers: true}
          - {runner: ubuntu-22.04-arm, os: linux, arch: arm64, servers: true}
          - {runner: macos-latest, os: darwin, arch: arm64, servers: false}
    runs-on: ${{ matrix.runner }}
    env:
      OS: ${{ matrix.os }}
      ARCH: ${{ matrix.arch }}
      PROGRAMS: kubectl-operator ${{ matrix.servers && 'catalogd operator-controller' || '' }}
    steps:
      - uses: actions/checkout@v4
        with: {persist-credentials: false}
      - name: Build, with this repository's images in the manifest that the plugin embeds
        run: |
          rustup update stable
          registry=$(echo "ghcr.io/$GITHUB_REPOSITORY" | tr '[:upper:]' '[:lower:]')
          sed -i.bak "s|localhost/olm-rs|$registry|" kubectl-operator/manifests/olm.yaml
          read -ra programs <<<"$PROGRAMS"
          cargo build --release --locked "${programs[@]/#/--package=}"
          tar -czf "olm-rs-$OS-$ARCH.tar.gz" LICENSE -C target/release "${programs[@]}"
      - name: Each server stays under 30 MB
        if: matrix.servers
        run: test -z "$(find target/release/catalogd target/release/operator-controller -size +29999999c)"
      - uses: azure/setup-helm@v4
        if: matrix.servers
      - name: Helm, for the controller's image
        if: matrix.servers
        run: cp "$(command -v helm)" "helm-$ARCH"
      - uses: actions/upload-artifact@v4
        with:
          name: ${{ matrix.os }}-${{ matrix.arch }}
          path: |
            olm-rs-*.tar.gz
            helm-*

  publish:
    needs: [check, binaries]
    runs-on: ubuntu-24.04
    permissions:
      contents: write
      packages: write
      # For keyless signatures.
      id-token: write
    env:
      GH_TOKEN: ${{ github.token }}
    steps:
      - uses: actions/checkout@v4
        with: {persist-credentials: false}
      - uses: actions/download-artifact@v4
        with: {path: assets, merge-multiple: true}
      - uses: docker/setup-buildx-action@v3
      - uses: azure/setup-helm@v4
      - uses: sigstore/cosign-installer@v3
      - name: Log in
        run: |
          docker login ghcr.io --username "$GITHUB_ACTOR" --password-stdin <<<"$GH_TOKEN"
          helm registry login ghcr.io --username "$GITHUB_ACTOR" --password-stdin <<<"$GH_TOKEN"
          echo "REGISTRY=ghcr.io/${GITHUB_REPOSITORY,,}" >>"$GITHUB_ENV"
          echo "VERSION=${GITHUB_REF_NAME#v}" >>"$GITHUB_ENV"
      - name: Push and sign the images
        run: |
          for arch in amd64 arm64; do
            mkdir -p "dist/$arch"
            tar -xzf "assets/olm-rs-linux-$arch.tar.gz" -C "dist/$arch"
            mv "assets/helm-$arch" "dist/$arch/helm"
          done
          for pair in catalogd:catalogd controller:operator-controller; do
            image=$REGISTRY/${pair#*:}
            docker buildx build --file "Dockerfile.${pair%:*}" --target prebuilt --platform linux/amd64,linux/arm64 \
              --label "org.opencontainers.image.source=$GITHUB_SERVER_URL/$GITHUB_REPOSITORY" \
              --tag "$image:$VERSION" --metadata-file pushed.json --push .
            cosign sign --yes "$image@$(jq -r '."containerimage.digest"' pushed.json)"
          done
      - name: Push the chart
        run: |
          sed -i "s|localhost/olm-rs|$REGISTRY|" charts/olm/values.yaml kubectl-operator/manifests/olm.yaml
          helm package charts/olm --destination assets
          helm push "assets/olm-$VERSION.tgz" "oci://$REGISTRY/charts"
      - name: Fill in the krew manifest
        run: |
          export HOMEPAGE=$GITHUB_SERVER_URL/$GITHUB_REPOSITORY
          export DOWNLOADS=$HOMEPAGE/releases/download/$GITHUB_REF_NAME
          for platform in linux-amd64 linux-arm64 darwin-arm64; do
            export "SHA256_${platform/-/_}=$(sha256sum "assets/olm-rs-$platform.tar.gz" | cut -d' ' -f1)"
          done
          envsubst <kubectl-operator/krew/operator.yaml >assets/krew.yaml
      - name: Create the release
        run: |
          cp kubectl-operator/manifests/*.yaml assets
          (cd assets && sha256sum -- * >../SHA256SUMS)
          gh release create "$GITHUB_REF_NAME" --verify-tag --generate-notes assets/* SHA256SUMS
