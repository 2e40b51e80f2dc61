# shellcheck shell=bash
# The AWS lab is a conda environment with moto, pytest and the Python linters. The OpenStack lab is
# Debian's packages, unpacked into the cache and not installed.

LAB_PACKAGES=(moto=5.1.22 flask flask-cors boto3 pytest pytest-xdist mypy ruff)

lab_works() {
  [[ -x $LAB/bin/ruff && -x $LAB/bin/mypy ]] &&
    "$LAB/bin/python" -c 'import boto3, flask, flask_cors, moto, pytest, xdist' 2>/dev/null
}

# micromamba records the command that made an environment, which ends in the packages.
lab_is_current() {
  local made_by
  made_by=$(grep -s -m1 '^# cmd: ' "$LAB/conda-meta/history") &&
    [[ ${made_by/ --override-channels/} == *" conda-forge ${LAB_PACKAGES[*]}" ]]
}

need_lab() {
  lab_works || die "this needs the lab in $LAB; run ./dev labs aws"
}

make_aws_lab() {
  if lab_is_current && lab_works; then
    say "The AWS lab in $LAB is up to date"
    return
  fi
  command -v micromamba >/dev/null ||
    die "the AWS lab is installed with micromamba, which is not on PATH; install it, then run ./dev labs aws"
  say "Installing the AWS lab in $LAB: ${LAB_PACKAGES[*]}"
  rm -rf "$LAB"
  micromamba create -y -p "$LAB" -c conda-forge --override-channels "${LAB_PACKAGES[@]}"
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
  say "Unpacking the OpenStack lab into $lab (700 MB)"
  as_root apt-get update -qq || say "Going on with the package lists as they are"
  PYTHONPATH=tests/lab /usr/bin/python3 -m openstacklab install
  openstack_lab_basis >"$lab/basis"
}
