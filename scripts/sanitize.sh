#!/usr/bin/env bash
# sanitize.sh PRESET [ARG…]: builds a preset with sanitizers and tests it. Arguments go to pytest.
set -euo pipefail
source scripts/common.sh

export BIVY_TEST_BUILD=$PWD/build/$1
cmake --preset "$1" >/dev/null
cmake --build "$BIVY_TEST_BUILD" --parallel "$(nproc)"

# Into files, since many tests expect bivy to fail, or kill it, and would hide a report.
reports=$BIVY_TEST_BUILD/reports
rm -rf "$reports"
mkdir "$reports"
export {ASAN,UBSAN,TSAN}_OPTIONS="log_path=$reports/report"

# For the providers that the tests build with the SDK.
CXXFLAGS=$(sed -n 's/^CMAKE_CXX_FLAGS:[A-Z]*=//p' "$BIVY_TEST_BUILD/CMakeCache.txt")
export CXXFLAGS

selection=(-m "not uses_clang and not uses_faketime")
if [[ $1 == thread ]]; then
  # Debian's gRPC is not built with TSan, so that preset has no bivyd.
  selection=(-m "not uses_clang and not uses_faketime and not uses_bivyd" --ignore-glob='*/server' --ignore-glob='*/test_server.py')
fi

status=0
ctest --test-dir "$BIVY_TEST_BUILD" --output-on-failure -j "$(nproc)" || status=$?
# Instrumented programs compute more and wait less, so fewer workers fill the cores.
"${PARALLEL_PYTEST[@]}" -n 3 "${selection[@]}" -o testpaths=tests/e2e "${@:2}" || status=$?
if [[ -n $(find -L "$reports" -type f) ]]; then
  find -L "$reports" -type f -exec head -v -n 60 {} +
  die "the sanitizers' reports are in $reports"
fi
exit "$status"
