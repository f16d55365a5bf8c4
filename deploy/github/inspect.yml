# Fails each week for a cluster with a credential that is near its end, or overdue for rotation.
# The limits are in .github/rotator/config.yaml, and docs/ci.md says what it needs.
name: Inspect credentials

on:
  schedule:
    - cron: "17 6 * * 1"
  workflow_dispatch:

permissions:
  contents: read
  id-token: write

defaults:
  run:
    shell: bash

jobs:
  inspect:
    strategy:
      fail-fast: false
      matrix:
        cluster: ${{ fromJSON(vars.ROTATOR_CLUSTERS || format('["{0}"]', vars.KOPS_CLUSTER_NAME)) }}
    runs-on: ${{ format(vars.ROTATOR_RUNNER || 'ubuntu-latest', matrix.cluster) }}
    environment: rotation
    timeout-minutes: 20
    env:
      KOPS_CLUSTER_NAME: ${{ matrix.cluster }}
    steps:
      - uses: actions/checkout@v7
        with:
          persist-credentials: false
      - name: Install rotator
        env:
          ROTATOR_URL: ${{ vars.ROTATOR_URL }}
          ROTATOR_SHA256: ${{ vars.ROTATOR_SHA256 }}
          KOPS_STATE_STORE: ${{ vars.KOPS_STATE_STORE }}
          ROTATOR_KUBECONFIG: ${{ vars.ROTATOR_KUBECONFIG }}
          AWS_REGION: ${{ vars.AWS_REGION }}
          ROTATOR_READ_ROLE_ARN: ${{ vars.ROTATOR_READ_ROLE_ARN }}
        run: bash .github/rotator/install.sh
      - uses: aws-actions/configure-aws-credentials@v6
        with:
          aws-region: ${{ env.AWS_REGION }}
          role-to-assume: ${{ env.ROTATOR_READ_ROLE_ARN }}
      - name: Inspect
        run: exec bash .github/rotator/run.sh inspect
