# Tests on a fresh EKS cluster, which the action creates and destroys. Use it with sweep.yaml; see docs/ci.md.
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
      - uses: actions/checkout@v5
      - uses: aws-actions/configure-aws-credentials@v5
        with:
          role-to-assume: ${{ vars.AWS_ROLE_ARN }}
          role-duration-seconds: 7200
          aws-region: us-west-2
      - uses: your-org/bivy@v0.2.0
        with:
          file: eks.yaml
          ttl: 2h
      - run: ./test.sh
