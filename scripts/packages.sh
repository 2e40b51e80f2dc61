# shellcheck shell=bash disable=SC2034
# The Debian 12 packages that each command needs.

BUILD_PACKAGES=(
  g++ cmake ninja-build ccache mold pkg-config python3
  libboost1.81-dev libboost-json1.81-dev libspdlog-dev libfmt-dev libcurl4-openssl-dev libssl-dev
  libsqlite3-dev libyaml-dev libcli11-dev libpugixml-dev libexpected-dev libtomlplusplus-dev
  zlib1g-dev
)
SERVER_PACKAGES=(
  libgrpc++-dev libprotobuf-dev protobuf-compiler protobuf-compiler-grpc grpc-proto prometheus-cpp-dev
  libcjose-dev
)
PACKAGE_PACKAGES=(dpkg-dev file patchelf)
TEST_PACKAGES=(libgtest-dev libgmock-dev librapidcheck-dev python3-pytest{,-timeout} python3-grpcio python3-protobuf openssl)
TEST_PACKAGES+=(python3-cryptography)
# What the tests of the SDK and of the packages use.
TEST_PACKAGES+=("${PACKAGE_PACKAGES[@]}" clang-19 make libjansson-dev python3-jsonschema python3-yaml)
TEST_PACKAGES+=(curl fakeroot fish jq libfaketime mandoc systemd zsh)
FUZZ_PACKAGES=(libclang-rt-19-dev)
LINT_PACKAGES=(clang-format-19 clang-tidy-22 clang-tools-22 shellcheck git)
OPENSTACK_LAB_PACKAGES=(python3 openssl)
KUBE_LAB_PACKAGES=(openssl curl containerd runc umoci busybox-static socat iproute2 procps)
IMAGE_PACKAGES=(umoci ca-certificates)

installed_packages() {
  dpkg-query --show --showformat='${db:Status-Status} ${Package}\n' | sed -n 's/^installed //p'
}

as_root() {
  if ((EUID == 0)); then
    "$@"
  else
    sudo "$@"
  fi
}

# One caller at a time: apt fails if another apt runs, and .ci/run runs two commands at once.
need_packages() {
  {
    flock 9
    install_missing_packages "$@" 9<&-
  } 9<scripts/packages.sh
}

install_missing_packages() {
  if ! command -v dpkg-query >/dev/null; then
    say "Not a Debian system. Assuming that it has the likes of: $*"
    return
  fi

  local installed package missing=() how=
  installed=$(installed_packages)
  for package; do
    grep -qxF "$package" <<<"$installed" || missing+=("$package")
  done
  ((${#missing[@]})) || return 0

  if ((EUID != 0)); then
    command -v sudo >/dev/null || die "there is no sudo; as root, run: apt-get install ${missing[*]}"
    how=" with sudo"
  fi
  say "Installing Debian packages$how: ${missing[*]}"
  as_root apt-get update -qq
  as_root env DEBIAN_FRONTEND=noninteractive \
    apt-get install -y -qq --no-install-recommends "${missing[@]}"
}
