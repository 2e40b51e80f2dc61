# shellcheck shell=bash disable=SC2034
# What ./dev and its scripts share.

CACHE=${XDG_CACHE_HOME:-$HOME/.cache}/bivy
LAB=$CACHE/labs/aws

say() {
  printf '==> %s\n' "$*" >&2
}

die() {
  printf 'error: %s\n' "$*" >&2
  exit 1
}
