# Removes what cancelled or lost jobs have left, with any provider and in any region. See docs/ci.md.
name: sweep
on:
  schedule:
    - cron: 7,37 * * * *
  workflow_dispatch:
permissions:
  id-token: write
concurrency: sweep
jobs:
  sweep:
    runs-on: ubuntu-latest
    timeout-minutes: 50
    steps:
      - uses: your-org/bivy@v0.2.0
      - uses: aws-actions/configure-aws-credentials@v5
        with:
          role-to-assume: ${{ vars.AWS_ROLE_ARN }}
          aws-region: us-west-2
      - name: Remove what has expired
        run: exec bivy sweep --all-regions --delete
