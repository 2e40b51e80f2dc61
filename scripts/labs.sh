# shellcheck shell=bash
# The AWS lab is a conda environment with moto, pytest and the Python linters. The OpenStack lab is
# Debian's packages, unpacked into the cache and not installed. The Kubernetes lab is a second conda
# environment, with Debian's container runtime for its node. MinIO has a third, and the
# Terraform lab a fourth. The CI lab has what the action and the archive are checked with.

LAB_PACKAGES=(moto=5.1.22 flask flask-cors boto3 pytest pytest-xdist pytest-timeout mypy ruff grpcio protobuf grpcurl buf)
KUBE_LAB_PROGRAMS=(kubernetes-{server,node,client}"=1.34.3" kubernetes-helm etcd)
TERRAFORM_LAB_PACKAGES=(terraform=1.15.5 opentofu=1.11.5 terraform-provider-aws=6.46.0 terraform-provider-random=3.9.0 awscli)
RUNTIME_PACKAGES=(libstdcxx libgcc)
CI_LAB_PACKAGES=("${RUNTIME_PACKAGES[@]}" actionlint nodejs=24 opentelemetry-proto sysroot_linux-64=2.34)

lab_works() {
  [[ -x $LAB/bin/ruff && -x $LAB/bin/mypy ]] &&
    "$LAB/bin/python" -c 'import boto3, flask, flask_cors, moto, pytest, pytest_timeout, xdist' 2>/dev/null
}

# micromamba records the command that made an environment, which ends in the packages.
environment_is_current() { # FOLDER PACKAGE…
  local made_by
  made_by=$(grep -s -m1 '^# cmd: ' "$1/conda-meta/history") &&
    [[ ${made_by/ --override-channels/} == *" conda-forge ${*:2}" ]]
}

make_environment() { # FOLDER PACKAGE…
  command -v micromamba >/dev/null ||
    die "this is installed with micromamba, which is not on PATH; install it, then run ./dev again"
  say "Installing in $1: ${*:2}"
  rm -rf "$1"
  micromamba create -y -p "$1" -c conda-forge --override-channels "${@:2}"
}

need_lab() {
  lab_works || die "this needs the lab in $LAB; run ./dev labs aws"
}

make_aws_lab() {
  if environment_is_current "$LAB" "${LAB_PACKAGES[@]}" && lab_works; then
    say "The AWS lab in $LAB is up to date"
    return
  fi
  make_environment "$LAB" "${LAB_PACKAGES[@]}"
  lab_works || die "the lab in $LAB was installed, but does not start"
}

# What an OpenStack lab rests on: its installer, and the system's packages that it did not unpack.
openstack_lab_basis() {
  cksum <tests/lab/openstacklab/install.py
  installed_packages | grep -E '^(python|lib|mariadb)'
}

make_openstack_lab() {
  local lab=$CACHE/labs/openstack
  command -v apt-get >/dev/null || die "the OpenStack lab is made of Debian 12's packages"
  need_packages "${OPENSTACK_LAB_PACKAGES[@]}"
  if [[ -s $lab/basis ]] && ! grep -qvxFf <(openstack_lab_basis) "$lab/basis"; then
    say "The OpenStack lab in $lab is up to date"
    return
  fi
  say "Unpacking the OpenStack lab into $lab (750 MB)"
  as_root apt-get update -qq || say "Going on with the package lists as they are"
  PYTHONPATH=tests/lab /usr/bin/python3 -m openstacklab install
  openstack_lab_basis >"$lab/basis"
}

make_terraform_lab() {
  export BIVY_TERRAFORM_LAB=$CACHE/labs/terraform
  if environment_is_current "$BIVY_TERRAFORM_LAB" "${TERRAFORM_LAB_PACKAGES[@]}" && [[ -x $BIVY_TERRAFORM_LAB/bin/tofu ]]; then
    say "The Terraform lab in $BIVY_TERRAFORM_LAB is up to date"
    return
  fi
  make_environment "$BIVY_TERRAFORM_LAB" "${TERRAFORM_LAB_PACKAGES[@]}"
}

make_ci_lab() {
  if environment_is_current "$CI_LAB" "${CI_LAB_PACKAGES[@]}" && [[ -x $CI_LAB/bin/actionlint ]]; then
    say "The CI lab in $CI_LAB is up to date"
    return
  fi
  make_environment "$CI_LAB" "${CI_LAB_PACKAGES[@]}"
}

make_minio_lab() {
  local lab=$CACHE/labs/minio
  if environment_is_current "$lab" minio-server && [[ -x $lab/bin/minio ]]; then
    say "MinIO in $lab is up to date"
    return
  fi
  make_environment "$lab" minio-server
}

make_kube_lab() {
  local lab=$CACHE/labs/kube
  need_packages "${KUBE_LAB_PACKAGES[@]}" "${IMAGE_PACKAGES[@]}"
  if environment_is_current "$lab" "${KUBE_LAB_PROGRAMS[@]}" && [[ -x $lab/bin/kube-apiserver ]]; then
    say "The Kubernetes lab in $lab is up to date"
    return
  fi
  make_environment "$lab" "${KUBE_LAB_PROGRAMS[@]}"
}
