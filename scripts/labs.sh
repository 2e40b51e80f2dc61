# shellcheck shell=bash
# The AWS lab: a conda environment with moto, pytest and the Python linters.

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
  lab_works || die "this needs the lab in $LAB; run ./dev labs"
}

make_lab() {
  if lab_is_current && lab_works; then
    say "The AWS lab in $LAB is up to date"
    return
  fi
  command -v micromamba >/dev/null ||
    die "the labs are installed with micromamba, which is not on PATH; install it, then run ./dev labs"
  say "Installing the AWS lab in $LAB: ${LAB_PACKAGES[*]}"
  rm -rf "$LAB"
  micromamba create -y -p "$LAB" -c conda-forge --override-channels "${LAB_PACKAGES[@]}"
  lab_works || die "the lab in $LAB was installed, but does not start"
}
