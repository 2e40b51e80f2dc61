#!/usr/bin/env bash
# The commands of "tenant" in stack.yaml. KUBECONFIG leads to the cluster that it depends on.
set -euo pipefail
name=tenant-$2

case $1 in
  add)
    kubectl --namespace app create serviceaccount "$name"
    printf '{"account": "%s"}' "$name" >"$BIVY_OUTPUTS"
    ;;
  remove) kubectl --namespace app delete serviceaccount "$name" --ignore-not-found ;;
  show) kubectl --namespace app get serviceaccount "$name" --ignore-not-found --output name ;;
esac
