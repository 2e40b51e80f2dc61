# Removes what cancelled or lost jobs of test.yaml left. See docs/ci.md.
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
    container: debian:12
    timeout-minutes: 50
    strategy:
      fail-fast: false
      matrix:
        region: [us-west-2]
    steps:
      - name: Install bivy
        env:
          URL: ${{ vars.BIVY_DEB_URL }}
        run: |
          apt-get update && apt-get install -y curl
          curl -fsSL -o /tmp/bivy.deb "$URL" && apt-get install -y /tmp/bivy.deb
      - uses: aws-actions/configure-aws-credentials@v4
        with:
          role-to-assume: ${{ vars.AWS_ROLE_ARN }}
          aws-region: ${{ matrix.region }}
      - name: Remove what has expired
        run: exec bivy sweep --provider eks --provider ec2 --scope "region=$AWS_REGION" --delete
