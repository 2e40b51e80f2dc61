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
    container: debian:12
    timeout-minutes: 120
    steps:
      - name: Install bivy
        env:
          URL: ${{ vars.BIVY_DEB_URL }}
        run: |
          apt-get update && apt-get install -y curl git
          curl -fsSL -o /tmp/bivy.deb "$URL" && apt-get install -y /tmp/bivy.deb
      - uses: actions/checkout@v4
      - uses: aws-actions/configure-aws-credentials@v4
        with:
          role-to-assume: ${{ vars.AWS_ROLE_ARN }}
          role-duration-seconds: 7200
          aws-region: us-west-2
      - name: Create, test, destroy
        # With exec, a signal to the step reaches bivy and not a shell.
        run: >-
          exec bivy run -f eks.yaml --heartbeat 15m --ttl 90m --label "job=$GITHUB_RUN_ID"
          -- ./test.sh
