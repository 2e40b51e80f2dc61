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

# The suites of the packages and the image test the default build.
suites=(tests/e2e/{local,import,verify,aws,openstack,karpenter})
selection="not sets_rlimit"
if [[ $1 == address ]]; then
  suites+=(tests/e2e/server)
else
  # Debian's gRPC is not built with TSan, so that preset has no bivyd.
  set -- "$@" --ignore-glob='*/test_server.py'
fi

status=0
ctest --test-dir "$BIVY_TEST_BUILD" --output-on-failure -j "$(nproc)" || status=$?
"$LAB/bin/python" -m pytest -n 3 --dist worksteal -m "$selection" -o "testpaths=${suites[*]}" \
  "${@:2}" || status=$?
if compgen -G "$reports/*" >/dev/null; then
  head -n 60 "$reports"/*
  die "the sanitizers' reports are in $reports"
fi
exit "$status"
