#!/usr/bin/env bash
# usage: build.sh BUILD_DIR RUNTIME_DIR OUTPUT_DIR
# Writes OUTPUT_DIR/bivy-linux-ARCH.tar.gz: the command line, its plugins, and every library that they
# load but glibc. The folder `bivy` in it works wherever it is put.
#
# Debian 12's libstdc++ needs a newer glibc than Ubuntu 22.04 has. So that library and libgcc come
# from RUNTIME_DIR, a conda environment.
set -euo pipefail

NEWEST_GLIBC=2.35
OF_GLIBC='^(ld-linux.*|lib(c|dl|m|pthread|resolv|rt))\.so'

build=$(realpath "$1")
runtime=$(realpath "$2")
output=$(realpath "$3")
work=$(mktemp -d)
trap 'rm -rf "$work"' EXIT
root=$work/bivy
libraries=$root/lib/bivy/runtime
licences=$root/share/doc/bivy/runtime
umask 022

add_libraries() {
  local library name package
  mkdir -p "$libraries" "$licences"
  while read -r library; do
    name=${library##*/}
    if [[ $name == libstdc++.* || $name == libgcc_s.* ]]; then
      strip -o "$libraries/$name" "$runtime/lib/$name"
    elif ! [[ $name =~ $OF_GLIBC ]]; then
      install -m 644 "$library" "$libraries"
      package=$(dpkg-query --search "*/$name" | sed -n '1s/:.*//p')
      dpkg-query --show "$package" >>"$licences/versions"
      if [[ -e /usr/share/doc/$package/copyright ]]; then
        install -m 644 "/usr/share/doc/$package/copyright" "$licences/$package.copyright"
      fi
    fi
  done < <(ldd "$root"/{bin/*,lib/bivy/plugins/*,libexec/bivy/*} | sed -n 's|.* => \(/.*\) (0x.*|\1|p' | sort -u)
  cp -r "$runtime"/share/licenses/. "$licences"
  sort -u -o "$licences/versions" "$licences/versions"
}

# An RPATH, unlike a RUNPATH, also serves the libraries and plugins that the program loads.
# shellcheck disable=SC2016
point_at_libraries() {
  patchelf --force-rpath --set-rpath '$ORIGIN/../lib/bivy/runtime' "$root"/bin/*
  patchelf --force-rpath --set-rpath '$ORIGIN/../../lib/bivy/runtime' "$root"/libexec/bivy/*
}

check_glibc() {
  local needed
  needed=$(objdump -p "$root"/{bin/*,lib/bivy/*/*,libexec/bivy/*} |
    sed -n 's/.* GLIBC_\([0-9.]*\)$/\1/p' | sort -uV | tail -n 1)
  printf '%s\n' "$needed" "$NEWEST_GLIBC" | sort -CV && return
  echo "error: the archive would need glibc $needed, and Ubuntu 22.04 has $NEWEST_GLIBC; build on Debian 12" >&2
  exit 1
}

cmake --install "$build" --component bivy --prefix "$root" --strip >/dev/null
add_libraries
point_at_libraries
check_glibc
archive=$output/bivy-linux-$(uname -m).tar.gz
tar -C "$work" --sort=name --owner=0 --group=0 --numeric-owner -czf "$archive" bivy
echo "$archive needs only glibc $NEWEST_GLIBC"
