#!/usr/bin/env bash
# The commands of stream.yaml. The uid in the name is what makes the stream this resource's.
set -euo pipefail
name=bivy-$BIVY_UID

# streams CONDITION: a failure to look ends the script, so that it is not taken for "none".
streams() {
  aws kinesis list-streams --output text \
    --query "StreamSummaries[?StreamName == '$name' && $1].StreamName"
}

case $1 in
  create)
    aws kinesis create-stream --stream-name "$name" --shard-count 1
    aws kinesis wait stream-exists --stream-name "$name"
    printf '{"name": "%s"}' "$name" >"$BIVY_OUTPUTS"
    ;;
  destroy)
    present=$(streams "StreamStatus != 'DELETING'")
    [[ -z $present ]] || aws kinesis delete-stream --stream-name "$name"
    ;;
  list) streams StreamName ;;
esac
