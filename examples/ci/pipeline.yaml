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
    container: debian:12
    steps:
      - &install
        name: Install bivy
        env:
          URL: ${{ vars.BIVY_DEB_URL }}
        run: |
          apt-get update && apt-get install -y curl git
          curl -fsSL -o /tmp/bivy.deb "$URL" && apt-get install -y /tmp/bivy.deb
      - &login
        uses: aws-actions/configure-aws-credentials@v4
        with:
          role-to-assume: ${{ vars.AWS_ROLE_ARN }}
          aws-region: us-west-2
      - uses: actions/checkout@v4
      - run: exec bivy create -f eks.yaml --ttl 3h
  test:
    needs: create
    runs-on: ubuntu-latest
    container: debian:12
    steps:
      - *install
      - *login
      - uses: actions/checkout@v4
      - run: exec bivy exec cluster -- ./test.sh
  destroy:
    needs: [create, test]
    if: always()
    runs-on: ubuntu-latest
    container: debian:12
    steps:
      - *install
      - *login
      - run: exec bivy destroy --all --ignore-not-found
