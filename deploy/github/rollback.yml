# Returns a cluster to the keys from before its latest graceful rotation. docs/ci.md says what it needs.
#
# Run it with no approval to get the plan, then again with the same inputs and the approval that the plan shows.
name: Roll credentials back

on:
  workflow_dispatch:
    inputs:
      cluster:
        description: The cluster; leave it empty for that of KOPS_CLUSTER_NAME
        type: string
      id:
        description: The name of the rotation to undo
        type: string
        required: true
      approval:
        description: The approval that the reviewed plan shows; leave it empty to get one
        type: string
      reason:
        description: Why, for the record and the notices
        type: string
      pace:
        description: Flags of pace, such as max-surge=30% node-interval=2m
        type: string
      overrides:
        description: Overrides that the plan asks for, such as revoke-external-tokens=ci/deployer
        type: string

# Not the rotation's group, or it would queue behind a run that waits for a reviewer. The lease keeps the two apart.
concurrency:
  group: rollback-${{ inputs.cluster || vars.KOPS_CLUSTER_NAME }}

permissions:
  contents: read
  id-token: write

defaults:
  run:
    shell: bash

# Inputs reach the scripts as variables, never as script text.
env:
  KOPS_CLUSTER_NAME: ${{ inputs.cluster || vars.KOPS_CLUSTER_NAME }}
  ID: ${{ inputs.id }}
  APPROVAL: ${{ inputs.approval }}
  REASON: ${{ inputs.reason }}
  PACE: ${{ inputs.pace }}
  OVERRIDES: ${{ inputs.overrides }}
  HOOK: ${{ vars.ROTATOR_HOOK }}

jobs:
  plan:
    runs-on: &runner ${{ format(vars.ROTATOR_RUNNER || 'ubuntu-latest', inputs.cluster || vars.KOPS_CLUSTER_NAME) }}
    environment: rotation
    timeout-minutes: 20
    steps:
      - &checkout
        uses: actions/checkout@v7
        with:
          persist-credentials: false
      - &install
        name: Install rotator and kops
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
      - &sign-in
        uses: aws-actions/configure-aws-credentials@v6
        with:
          aws-region: ${{ env.AWS_REGION }}
          role-to-assume: ${{ env.ROTATOR_ROLE_ARN }}
          role-duration-seconds: 21600
      - name: Plan
        run: |
          exec bash .github/rotator/run.sh rollback --dry-run --id "$ID" ${APPROVAL:+--approval "$APPROVAL"}

  rollback:
    needs: plan
    if: inputs.approval != ''
    runs-on: *runner
    environment: rotation-approval
    timeout-minutes: 360
    steps:
      - *checkout
      - *install
      - *sign-in
      - name: Roll back
        env:
          GH_TOKEN: ${{ secrets.ROTATOR_HOOK_TOKEN }}
          ROTATOR_NOTIFY_URL: ${{ secrets.ROTATOR_NOTIFY_URL }}
        run: |
          exec bash .github/rotator/run.sh rollback --id "$ID" --approval "$APPROVAL" \
            --timeout 330m ${HOOK:+--hook "$HOOK"} ${REASON:+--reason="$REASON"} --yes
      - name: Release the lease
        if: cancelled()
        run: bash .github/rotator/stop.sh
