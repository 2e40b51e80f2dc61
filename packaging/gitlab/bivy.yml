# Jobs for GitLab CI to extend; see docs/ci.md.
#
#   .bivy-install   installs bivy from $BIVY_DOWNLOAD_URL, unless the image has it
#   .bivy           also creates $BIVY_CI_FILE or claims from $BIVY_CI_POOL, exports the outputs,
#                   and destroys the environment after the script
#
# $BIVY_CI_FLAGS has further words for the create or the claim, such as --ttl 2h.

.bivy-install:
  before_script:
    # after_script has a shell of its own. The two share this folder, which git clean cannot reach.
    - &folder |
      bivy_folder=$CI_PROJECT_DIR.tmp/bivy-$CI_JOB_ID
      mkdir -p "$bivy_folder"
      export PATH="$bivy_folder/bivy/bin:$PATH"
    - &install |
      if ! command -v bivy >/dev/null; then
        (
          cd "$bivy_folder" && archive="bivy-linux-$(uname -m).tar.gz" &&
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
    - *folder
    - *install
    - &prepare |
      mkdir -p "$BIVY_ARTIFACTS"
      [ -n "$BIVY_STATE$BIVY_SERVER$BIVY_CONTEXT" ] || export BIVY_STATE="$bivy_folder/state"
      # Others may use a namespace that the job was given, so a label tells what is its own.
      bivy_label=${BIVY_NAMESPACE:+--label=ci-job=$CI_JOB_ID}
      [ -n "$BIVY_NAMESPACE$BIVY_CI_POOL" ] || export BIVY_NAMESPACE="ci-$CI_JOB_ID"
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
      bivy_names=
      if [ -n "$BIVY_CI_POOL" ]; then
        bivy_folded claim "$BIVY_CI_POOL" -o env $BIVY_CI_FLAGS || exit 1
        eval "$(cat "$bivy_folder/claim.out")"
      else
        bivy_folded create -f "${BIVY_CI_FILE:?set it, or BIVY_CI_POOL}" $bivy_label $BIVY_CI_FLAGS || exit 1
        bivy_names=$(bivy status $bivy_label | sed '1d; s/ .*//')
        [ -n "$bivy_names" ] || { echo "$BIVY_CI_FILE has no resource that is this job's own"; exit 1; }
      fi
      # GitLab cannot mask a value that a job learns, so the outputs are exported and never printed.
      bivy_exports=$(KUBECONFIG='' bivy exec $bivy_names -- sh -c '
        umask 077; IFS=:; copies=
        for file in $KUBECONFIG; do cp "$file" "$0" && copies=$copies${copies:+:}$0/${file##*/}; done
        if [ -n "$copies" ]; then KUBECONFIG=$copies; else unset KUBECONFIG; fi
        export -p' "$bivy_folder") || exit 1
      eval "$bivy_exports"
  after_script:
    - *folder
    - *prepare
    - |
      if [ -s "$bivy_folder/claim.out" ]; then
        eval "$(cat "$bivy_folder/claim.out")"
        bivy_label=
      elif [ -n "$BIVY_CI_POOL" ]; then
        exit 0
      fi
      bivy_status=0
      bivy_folded destroy "${bivy_label:---all}" --ignore-not-found || bivy_status=1
      OTEL_SDK_DISABLED=true bivy timeline -o svg >"$BIVY_ARTIFACTS/timeline.svg" &&
        OTEL_SDK_DISABLED=true bivy timeline
      # The store stays for as long as it knows of something that is left.
      [ "$bivy_status" = 1 ] || rm -rf "$bivy_folder"
      exit "$bivy_status"
  artifacts:
    when: always
    paths: [bivy-artifacts]
