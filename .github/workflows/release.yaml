# Publishes the archive, the Debian packages and the image for a tag such as v0.2.0.
# Set the variable IMAGE to the image's name, with its registry and without a tag. The job logs in
# with its own token, unless the secrets REGISTRY_USER and REGISTRY_PASSWORD are set.
name: release
on:
  push:
    tags: [v*]
permissions:
  contents: write
  packages: write
jobs:
  release:
    runs-on: ubuntu-latest
    container: debian:12
    timeout-minutes: 120
    defaults:
      run:
        shell: bash
    steps:
      - name: Install the tools
        run: apt-get update && apt-get install -y --no-install-recommends bzip2 ca-certificates curl gh git skopeo
      - uses: actions/checkout@v5
      - uses: mamba-org/setup-micromamba@v2
      - name: Build
        run: ./dev package && ./dev image
      - name: Check that the tag is the version
        run: test "$(build/bin/bivy --version)" = "bivy ${GITHUB_REF_NAME#v}"
      - name: Push the image
        env:
          IMAGE: ${{ vars.IMAGE }}
          REGISTRY_USER: ${{ secrets.REGISTRY_USER || github.actor }}
          REGISTRY_PASSWORD: ${{ secrets.REGISTRY_PASSWORD || github.token }}
        run: |
          : "${IMAGE:?set the variable IMAGE}"
          skopeo login --username "$REGISTRY_USER" --password-stdin "${IMAGE%%/*}" <<<"$REGISTRY_PASSWORD"
          skopeo copy oci-archive:build/image.tar "docker://$IMAGE:${GITHUB_REF_NAME#v}"
      - name: Publish the release
        env:
          GH_TOKEN: ${{ github.token }}
        run: >-
          gh release create "$GITHUB_REF_NAME" --repo "$GITHUB_REPOSITORY" --notes "See CHANGELOG.md."
          build/packages/{*.deb,*.tar.gz,SHA256SUMS}
