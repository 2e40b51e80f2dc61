# Creates, tests and destroys in three jobs, which share only a bucket. See docs/ci.md.
name: pipeline
on:
  push:
    branches: [main]
permissions:
  contents: read
  id-token: write
env:
  BIVY_STATE: ${{ vars.BIVY_STATE }}
  BIVY_NAMESPACE: ci-${{ github.run_id }}
jobs:
  create:
    runs-on: ubuntu-latest
    steps:
      - &install
        uses: your-org/bivy@v0.2.0
      - &login
        uses: aws-actions/configure-aws-credentials@v5
        with:
          role-to-assume: ${{ vars.AWS_ROLE_ARN }}
          aws-region: us-west-2
      - uses: actions/checkout@v5
      - run: exec bivy create -f eks.yaml --ttl 3h
  test:
    needs: create
    runs-on: ubuntu-latest
    steps:
      - *install
      - *login
      - uses: actions/checkout@v5
      - run: exec bivy exec cluster -- ./test.sh
  destroy:
    needs: [create, test]
    if: always()
    runs-on: ubuntu-latest
    steps:
      - *install
      - *login
      - run: exec bivy destroy --all --ignore-not-found
