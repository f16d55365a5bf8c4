# Rotates each cluster once it is due, WITH NO REVIEWER, and otherwise resumes or does nothing.
# The limits and the windows are in .github/rotator/config.yaml, and docs/ci.md says what it needs.
name: Rotate credentials when due

on:
  schedule:
    - cron: "47 0 * * *"
  workflow_dispatch:

permissions:
  contents: read
  id-token: write

defaults:
  run:
    shell: bash

jobs:
  rotate:
    if: vars.ROTATOR_NIGHTLY_CLUSTERS != ''
    strategy:
      fail-fast: false
      max-parallel: 4
      matrix:
        cluster: ${{ fromJSON(vars.ROTATOR_NIGHTLY_CLUSTERS) }}
    concurrency:
      group: rotate-${{ matrix.cluster }}
    runs-on: ${{ format(vars.ROTATOR_RUNNER || 'ubuntu-latest', matrix.cluster) }}
    environment: rotation
    timeout-minutes: 360
    env:
      KOPS_CLUSTER_NAME: ${{ matrix.cluster }}
      HOOK: ${{ vars.ROTATOR_HOOK }}
      PAUSE_IS_FINE: "true"
    steps:
      - uses: actions/checkout@v7
        with:
          persist-credentials: false
      - name: Install rotator and kops
        env:
          ROTATOR_URL: ${{ vars.ROTATOR_URL }}
          ROTATOR_SHA256: ${{ vars.ROTATOR_SHA256 }}
          KOPS_URL: ${{ vars.KOPS_URL }}
          KOPS_SHA256: ${{ vars.KOPS_SHA256 }}
          KOPS_STATE_STORE: ${{ vars.KOPS_STATE_STORE }}
          ROTATOR_KUBECONFIG: ${{ vars.ROTATOR_KUBECONFIG }}
          AWS_REGION: ${{ vars.AWS_REGION }}
          ROTATOR_ROLE_ARN: ${{ vars.ROTATOR_ROLE_ARN }}
        run: bash .github/rotator/install.sh
      - uses: aws-actions/configure-aws-credentials@v6
        with:
          aws-region: ${{ env.AWS_REGION }}
          role-to-assume: ${{ env.ROTATOR_ROLE_ARN }}
          role-duration-seconds: 21600
      - name: Rotate if due
        env:
          GH_TOKEN: ${{ secrets.ROTATOR_HOOK_TOKEN }}
          ROTATOR_NOTIFY_URL: ${{ secrets.ROTATOR_NOTIFY_URL }}
        run: |
          exec bash .github/rotator/run.sh rotate --when-due --timeout 330m ${HOOK:+--hook "$HOOK"} --yes
      - name: Release the lease
        if: cancelled()
        run: bash .github/rotator/stop.sh
