#!/usr/bin/env bash
# The postCreate hook of "storage" in stack.yaml.
set -euo pipefail
echo '{"users": ["first", "second"]}' |
  aws s3 cp --region "$BIVY_STORAGE_REGION" - "s3://$BIVY_STORAGE_BUCKETS_RESULTS_NAME/fixtures.json"
