# Tests on a fresh EKS cluster. Use it with sweep.yaml; see docs/ci.md.
name: test
on:
  push:
    branches: [main]
permissions:
  contents: read
  id-token: write
jobs:
  test:
    runs-on: ubuntu-latest
    timeout-minutes: 120
    steps:
      - uses: your-org/bivy@v0.2.0
      - uses: actions/checkout@v5
      - uses: aws-actions/configure-aws-credentials@v5
        with:
          role-to-assume: ${{ vars.AWS_ROLE_ARN }}
          role-duration-seconds: 7200
          aws-region: us-west-2
      - name: Create, test, destroy
        # With exec, a signal to the step reaches bivy and not a shell.
        run: >-
          exec bivy run -f eks.yaml --heartbeat 15m --ttl 90m --label "job=$GITHUB_RUN_ID"
          -- ./test.sh
