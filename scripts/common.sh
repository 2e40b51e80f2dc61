# shellcheck shell=bash disable=SC2034
# What ./dev and its scripts share.

CACHE=${XDG_CACHE_HOME:-$HOME/.cache}/bivy
LAB=$CACHE/labs/aws
CI_LAB=$CACHE/labs/ci
# More workers than cores, since many tests wait. tests/e2e/scheduling.py orders the tests.
PARALLEL_PYTEST=("$LAB/bin/python" -m pytest -n 6 --dist loadgroup)

say() {
  printf '==> %s\n' "$*" >&2
}

die() {
  printf 'error: %s\n' "$*" >&2
  exit 1
}
