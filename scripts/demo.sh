#!/usr/bin/env bash
# demo.sh BIVY: creates an environment, kills bivy half-way, resumes, destroys, claims another
# from a pool, and checks the rest.
set -euo pipefail
source scripts/common.sh

PATH=$(dirname "$(realpath "$1")"):$PATH
manifest=examples/demo.yaml
sandbox=$(realpath "$(mktemp -d -t bivy-demo.XXXXXX)")
export BIVY_STATE=$sandbox/state BIVY_LOCAL_ROOT=$sandbox/root DEMO_HOLD=$sandbox/hold
creator=

if [[ -t 1 && -z ${NO_COLOR:-} ]]; then bold=$'\e[1m' plain=$'\e[0m'; else bold='' plain=''; fi

heading() {
  printf '\n%s# %s%s\n' "$bold" "$*" "$plain"
}

show() {
  printf '$ %s\n' "$*"
}

run() {
  show "$@"
  "$@"
}

timed() {
  local TIMEFORMAT="${bold}$1: %R s${plain}"
  time run "${@:2}"
}

# Asks the kernel, not bivy: whoever works in the root or writes to a log there.
demo_pids() {
  find /proc/[0-9]*/cwd /proc/[0-9]*/fd/1 -maxdepth 0 -lname "$BIVY_LOCAL_ROOT/*" 2>/dev/null |
    cut -d/ -f3 | sort -nu || true
}

list_processes() {
  local pid
  for pid in $(demo_pids); do
    printf '%7d  %s\n' "$pid" "$(tr '\0' ' ' 2>/dev/null <"/proc/$pid/cmdline" | sed 's|^/[^ ]*/||' | cut -c-90)"
  done
}

backend_log() {
  cat "$BIVY_LOCAL_ROOT"/*.process-db.log 2>/dev/null
}

kill_creator() {
  [[ $creator ]] || return 0
  # Silences the shell's report of the kill.
  { kill -KILL "$creator" && wait "$creator"; } 2>/dev/null || true
  creator=
}

nothing_is_left() {
  [[ -z $(ls -A "$BIVY_LOCAL_ROOT" 2>/dev/null) && -z $(demo_pids) ]]
}

clean_up() {
  trap '' INT TERM HUP PIPE
  kill_creator
  nothing_is_left || bivy destroy --all -A --timeout 30s >"$sandbox/destroy.log" 2>&1 || true
  nothing_is_left ||
    die "something is left; to retry: $(command -v bivy) destroy --all -A --state $BIVY_STATE"
  rm -rf "$sandbox"
}
trap clean_up EXIT

heading "1. Create an environment, and kill bivy half-way"
touch "$DEMO_HOLD"
show "bivy create -f $manifest &"
# Through a pipe it prints plain lines, so the kill cannot leave the terminal half drawn.
bivy create -f "$manifest" > >(cat) 2>&1 &
creator=$!
deadline=$((SECONDS + 60))
until [[ $(backend_log) == *'warming up'* ]]; do
  kill -0 "$creator" 2>/dev/null || die "bivy ended before the backend started"
  ((SECONDS < deadline)) || die "the backend did not start"
  sleep 0.05
done
show "kill -KILL $creator"
kill_creator

heading "2. The backend is still warming up, and the web server was never started"
run bivy status
list_processes

heading "3. The same command resumes, and keeps what is already there"
rm "$DEMO_HOLD"
run bivy create -f "$manifest"
[[ $(backend_log | grep -c 'warming up') == 1 ]] || die "the backend was started twice"
list_processes

heading "4. It works"
port=$(bivy outputs web -o json | python3 -c 'import json, sys; print(json.load(sys.stdin)["httpPort"])')
run bivy outputs web
echo "GET http://127.0.0.1:$port/"
exec {server}<>"/dev/tcp/127.0.0.1/$port"
printf 'GET / HTTP/1.0\r\n\r\n' >&"$server"
grep 'hello from bivy' <&"$server" || die "the web server gave the wrong answer"
exec {server}>&-

heading "5. Destroy it"
run bivy destroy -f "$manifest"

heading "6. A pool creates ahead of time, so that a claim need not wait"
timed "A cold create" bivy create -f examples/demo-pool.yaml
run bivy pools
timed "A claim" bivy claim warm
run bivy destroy --pool warm
run bivy destroy --all -A

heading "7. Ask the file system and the process table what is left"
run find "$BIVY_LOCAL_ROOT" -mindepth 1
list_processes
nothing_is_left || die "something was left behind"
echo "No file and no process."
