#!/usr/bin/env bash
# Runs every linter, then names those that failed. Paths given as arguments restrict clang-tidy.
set -euo pipefail
source scripts/common.sh

failed=()

# check NAME COMMAND…
check() {
  say "$1"
  "${@:2}" || failed+=("$1")
}

# check_files NAME PATHSPECS COMMAND…: runs COMMAND on the matching files, committed or new.
check_files() {
  local pathspecs file files=()
  read -ra pathspecs <<<"$2"
  while IFS= read -rd '' file; do
    if [[ -f $file ]]; then files+=("$file"); fi
  done < <(git ls-files -z --cached --others --exclude-standard -- "${pathspecs[@]}")
  wait $! || die "git could not list the files to lint"
  if ((${#files[@]})); then check "$1" "${@:3}" "${files[@]}"; fi
}

# clang cannot read gcc's precompiled header, so it gets a build directory without one.
tidy() {
  mkdir -p build/lint &&
    flock build/lint cmake --preset default -B build/lint --log-level=WARNING \
      -DCMAKE_DISABLE_PRECOMPILE_HEADERS=ON -DCMAKE_COMPILE_WARNING_AS_ERROR=OFF >/dev/null &&
    flock build/lint cmake --build build/lint --target stubs >/dev/null &&
    "$LAB/bin/python" scripts/tidy.py --build build/lint --cache "$CACHE/tidy" "$@"
}

check_files clang-format '*.c *.h *.cpp *.hpp' clang-format-19 --dry-run --Werror
check_files shellcheck 'dev .ci/run *.sh' shellcheck --external-sources
check_files 'ruff check' '*.py' "$LAB/bin/ruff" check --quiet
check_files 'ruff format' '*.py' "$LAB/bin/ruff" format --check
check_files mypy '*.py :(exclude,glob)**/test_*.py :(exclude,glob)**/conftest.py' "$LAB/bin/mypy"
check_files actionlint '.github/workflows/* examples/ci/*.yaml' "$CI_LAB/bin/actionlint"
check buf "$LAB/bin/buf" lint schemas/proto
check clang-tidy tidy "$@"

((${#failed[@]} == 0)) || die "lint failed:$(printf ' [%s]' "${failed[@]}")"
say "Lint is clean"
