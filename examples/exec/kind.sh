#!/usr/bin/env bash
# The commands of kind.yaml. The uid in the name is what makes the cluster this resource's.
set -euo pipefail
name=bivy-$BIVY_UID

case $1 in
  create)
    kind create cluster --name "$name" --kubeconfig "$BIVY_OUTPUTS.kubeconfig" --wait 5m
    jq --raw-input --slurp '{kubeconfig: .}' "$BIVY_OUTPUTS.kubeconfig" >"$BIVY_OUTPUTS"
    ;;
  destroy) kind delete cluster --name "$name" ;;
  list) kind get clusters | sed -n "/^$name\$/p" ;;
esac
