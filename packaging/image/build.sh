#!/usr/bin/env bash
# usage: build.sh BUILD_DIR HELM
# Writes BUILD_DIR/image.tar, an OCI archive, with no daemon and no need for root. The image has no
# shell: only our programs, helm for the karpenter provider, and the libraries that they load.
set -euo pipefail

NAME=localhost/bivy:dev
USER_ID=65532

build=$(realpath "$1")
helm=$2
work=$(mktemp -d "$build/image.XXXXXX")
trap 'rm -rf "$work"' EXIT
root=$work/root
umask 022

add_programs() {
  install -D -t "$root/usr/bin" "$build"/bin/{bivy,bivy-kube} "$helm"
  install -D -t "$root/usr/lib/bivy/plugins" "$build"/lib/bivy/plugins/*.so
  install -D -t "$root/usr/libexec/bivy" "$build"/libexec/bivy/bivy-supervisor
}

# With the licence and the version of each one's package, where scanners look for them.
add_libraries() {
  local libraries library package
  mapfile -t libraries < <(
    ldd "$root"/usr/{bin/bivy*,lib/bivy/plugins/*,libexec/bivy/*} |
      sed -n 's|^\t\(.* => \)\?\(/.*\) (0x.*|\2|p' | sort -u
  )
  for library in "${libraries[@]}"; do install -D "$library" "$root$library"; done
  command -v dpkg-query >/dev/null || return 0
  mkdir -p "$root/var/lib/dpkg/status.d"
  for package in ca-certificates $(dpkg-query --search "${libraries[@]/#*\//*/}" | cut -d: -f1 | sort -u); do
    dpkg-query --status "$package" >"$root/var/lib/dpkg/status.d/$package"
    if [[ -e /usr/share/doc/$package/copyright ]]; then
      install -D -m 644 -t "$root/usr/share/doc/$package" "/usr/share/doc/$package/copyright"
    fi
  done
}

add_system_files() {
  mkdir -p "$root/etc/ssl/certs"
  mkdir -m 1777 "$root/tmp"
  # The public authorities, without any that this machine has added.
  awk 1 /usr/share/ca-certificates/mozilla/*.crt >"$root/etc/ssl/certs/ca-certificates.crt"
  install -m 644 /etc/os-release "$root/etc"
  echo "bivy:x:$USER_ID:$USER_ID::/tmp:/sbin/nologin" >"$root/etc/passwd"
  echo "bivy:x:$USER_ID:" >"$root/etc/group"
}

add_programs
add_libraries
add_system_files

image=$work/oci:$NAME
tar -C "$root" --sort=name --owner=0 --group=0 --numeric-owner -cf "$work/layer.tar" .
umoci init --layout "$work/oci"
umoci new --image "$image"
umoci raw add-layer --image "$image" "$work/layer.tar"
umoci config --image "$image" --config.user "$USER_ID:$USER_ID" --config.workingdir /tmp \
  --config.env PATH=/usr/bin --config.env HOME=/tmp --config.entrypoint /usr/bin/bivy-kube \
  --config.label org.opencontainers.image.title=bivy
umoci gc --layout "$work/oci"
tar -C "$work/oci" -cf "$work/image.tar" oci-layout index.json blobs
mv "$work/image.tar" "$build/image.tar"
echo "$build/image.tar is $NAME"
