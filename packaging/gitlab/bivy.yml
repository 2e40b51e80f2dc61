# Jobs for GitLab CI to extend; see docs/ci.md.
#
#   .bivy-install   installs bivy from $BIVY_DOWNLOAD_URL, unless the image has it
#   .bivy           also creates $BIVY_CI_FILE or claims from $BIVY_CI_POOL, exports the outputs,
#                   and destroys the environment after the script
#
# $BIVY_CI_FLAGS has further words for the create or the claim, such as --ttl 2h.

.bivy-install:
  before_script:
    - &install |
      export PATH="$CI_PROJECT_DIR/.bivy/bivy/bin:$PATH"
      mkdir -p "$CI_PROJECT_DIR/.bivy"
      if ! command -v bivy >/dev/null; then
        (
          cd "$CI_PROJECT_DIR/.bivy" && archive="bivy-linux-$(uname -m).tar.gz" &&
            curl -fsSL -O "${BIVY_DOWNLOAD_URL:?set it to the folder of a release}/$archive" \
              -O "$BIVY_DOWNLOAD_URL/SHA256SUMS" &&
            grep " $archive\$" SHA256SUMS | sha256sum --check --quiet && tar -xzf "$archive"
        ) || exit 1
      fi

.bivy:
  variables:
    BIVY_ARTIFACTS: $CI_PROJECT_DIR/bivy-artifacts
    # The default of five minutes is too short for a cluster to go.
    RUNNER_AFTER_SCRIPT_TIMEOUT: 35m
  before_script:
    - *install
    # after_script has a shell of its own, and shares only the project's folder with this one.
    - &prepare |
      export PATH="$CI_PROJECT_DIR/.bivy/bivy/bin:$PATH"
      bivy_folder=$CI_PROJECT_DIR/.bivy
      mkdir -p "$BIVY_ARTIFACTS"
      [ -n "$BIVY_STATE$BIVY_SERVER$BIVY_CONTEXT" ] || export BIVY_STATE="$bivy_folder/state"
      # Others may use a namespace that the job was given.
      bivy_shared=$BIVY_NAMESPACE
      [ -n "$bivy_shared$BIVY_CI_POOL" ] || export BIVY_NAMESPACE="ci-$CI_JOB_ID"
      # Runs bivy with its log in a folded section, and repeats the last lines if it fails.
      bivy_folded() {
        printf '\033[0Ksection_start:%s:bivy_%s[collapsed=true]\r\033[0Kbivy %s\n' "$(date +%s)" "$1" "$1"
        {
          bivy "$@" >"$bivy_folder/$1.out" && echo 0 >"$bivy_folder/status" || echo $? >"$bivy_folder/status"
        } 2>&1 | tee "$bivy_folder/log"
        printf '\033[0Ksection_end:%s:bivy_%s\r\033[0K\n' "$(date +%s)" "$1"
        [ "$(cat "$bivy_folder/status")" = 0 ] || { tail -n 6 "$bivy_folder/log"; return 1; }
      }
    - |
      if [ -n "$BIVY_CI_POOL" ]; then
        bivy_folded claim "$BIVY_CI_POOL" -o env $BIVY_CI_FLAGS || exit 1
        eval "$(cat "$bivy_folder/claim.out")"
      else
        bivy_folded create -f "${BIVY_CI_FILE:?set it, or BIVY_CI_POOL}" $BIVY_CI_FLAGS || exit 1
      fi
      # GitLab cannot mask a value that a job learns, so the outputs are exported and never printed.
      bivy_exports=$(KUBECONFIG='' bivy exec -- sh -c '
        umask 077; IFS=:; copies=
        for file in $KUBECONFIG; do cp "$file" "$0" && copies=$copies${copies:+:}$0/${file##*/}; done
        if [ -n "$copies" ]; then KUBECONFIG=$copies; else unset KUBECONFIG; fi
        export -p' "$bivy_folder") || exit 1
      eval "$bivy_exports"
  after_script:
    - *prepare
    - |
      if [ -s "$bivy_folder/claim.out" ]; then
        eval "$(cat "$bivy_folder/claim.out")"
        set -- --all
      elif [ -n "$BIVY_CI_POOL" ]; then
        exit 0
      elif [ -n "$bivy_shared" ]; then
        set -- -f "$BIVY_CI_FILE"
      else
        set -- --all
      fi
      bivy_status=0
      bivy_folded destroy "$@" --ignore-not-found || bivy_status=1
      OTEL_SDK_DISABLED=true bivy timeline -o svg >"$BIVY_ARTIFACTS/timeline.svg" &&
        OTEL_SDK_DISABLED=true bivy timeline
      exit "$bivy_status"
  artifacts:
    when: always
    paths: [bivy-artifacts]
