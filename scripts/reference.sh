#!/usr/bin/env bash
# reference.sh BIVY DIR: writes DIR/docs/reference and DIR/schemas/manifest.schema.json.
set -euo pipefail
bivy=$1 root=$2
unset BIVY_PLUGIN_PATH

schema=$("$bivy" plugins --schema | python3 -m json.tool --indent 1)
providers=$("$bivy" plugins | awk 'NR > 1 {print $1}')

mkdir -p "$root/docs/reference" "$root/schemas"
printf '%s\n' "$schema" >"$root/schemas/manifest.schema.json"
rm -f "$root"/docs/reference/*.md
for provider in $providers; do
  "$bivy" plugins "$provider" --markdown >"$root/docs/reference/$provider.md"
done
