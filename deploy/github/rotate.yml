# Rotates a kOps cluster's credentials, one job for each phase. Copy it to
# .github/workflows/; docs/ci.md lists the variables and environments it needs.
#
# Run it with no plan ID to get the plan, then again with that plan's ID.
# Any job may be run again: it resumes, or has nothing to do.
name: Rotate credentials

on:
  workflow_dispatch:
    inputs:
      id:
        description: A name for this rotation, such as 2027-spring
        type: string
        required: true
      plan-id:
        description: The ID of the plan that you reviewed; leave it empty to get one
        type: string
      only:
        description: Credentials to rotate, with commas; leave it empty for all
        type: string

permissions:
  id-token: write

concurrency:
  group: rotate-${{ vars.KOPS_CLUSTER_NAME }}

defaults:
  run:
    shell: bash

# Inputs reach the scripts as variables, never as script text.
env:
  KOPS_CLUSTER_NAME: ${{ vars.KOPS_CLUSTER_NAME }}
  KOPS_STATE_STORE: ${{ vars.KOPS_STATE_STORE }}
  ID: ${{ inputs.id }}
  PLAN_ID: ${{ inputs.plan-id }}
  ONLY: ${{ inputs.only }}
  HOOK: ${{ vars.ROTATOR_HOOK }}

jobs:
  plan:
    runs-on: &runner ${{ vars.ROTATOR_RUNNER || 'ubuntu-latest' }}
    environment: rotation
    timeout-minutes: 20
    steps:
      - &install
        name: Install rotator and kops
        env:
          ROTATOR_URL: ${{ vars.ROTATOR_URL }}
          ROTATOR_SHA256: ${{ vars.ROTATOR_SHA256 }}
          KOPS_URL: ${{ vars.KOPS_URL }}
          KOPS_SHA256: ${{ vars.KOPS_SHA256 }}
          API_KUBECONFIG: ${{ vars.ROTATOR_KUBECONFIG }}
        run: |
          mkdir -p "$RUNNER_TEMP/bin" && cd "$RUNNER_TEMP/bin"
          curl --fail --silent --show-error --location --retry 3 --output rotator.tar.gz "$ROTATOR_URL"
          curl --fail --silent --show-error --location --retry 3 --output kops "$KOPS_URL"
          printf '%s  %s\n' "$ROTATOR_SHA256" rotator.tar.gz "$KOPS_SHA256" kops | sha256sum --check --strict
          tar -xzf rotator.tar.gz rotator
          chmod +x kops
          pwd >> "$GITHUB_PATH"
          if [ -n "$API_KUBECONFIG" ]; then
            echo "$API_KUBECONFIG" > "$RUNNER_TEMP/kubeconfig"
            echo "KUBECONFIG=$RUNNER_TEMP/kubeconfig" >> "$GITHUB_ENV"
          fi
      - &sign-in
        uses: aws-actions/configure-aws-credentials@v4
        with:
          aws-region: ${{ vars.AWS_REGION }}
          role-to-assume: ${{ vars.ROTATOR_ROLE_ARN }}
          role-duration-seconds: 21600
      - name: Plan
        run: |
          rotator rotate --id "$ID" ${ONLY:+--only "$ONLY"} ${PLAN_ID:+--plan-id "$PLAN_ID"} \
            --output markdown >> "$GITHUB_STEP_SUMMARY"

  stage:
    needs: plan
    if: inputs.plan-id != ''
    runs-on: *runner
    environment: rotation
    timeout-minutes: 360
    env:
      PHASE: stage
    steps: &phase
      - *install
      - *sign-in
      - name: Run the phase
        # The timeout comes before the job's limit and the end of the AWS session.
        # With exec, a cancelled job's signal reaches rotator.
        run: |
          exec rotator rotate --id "$ID" ${ONLY:+--only "$ONLY"} --plan-id "$PLAN_ID" \
            --phase "$PHASE" --timeout 330m ${HOOK:+--hook "$HOOK"} --yes \
            --output markdown >> "$GITHUB_STEP_SUMMARY"

  promote:
    needs: stage
    runs-on: *runner
    environment: rotation-approval
    timeout-minutes: 360
    env:
      PHASE: promote
    steps: *phase

  reissue:
    needs: promote
    runs-on: *runner
    environment: rotation-approval
    timeout-minutes: 360
    env:
      PHASE: reissue
    steps: *phase

  distrust:
    needs: reissue
    runs-on: *runner
    environment: rotation-approval
    timeout-minutes: 360
    env:
      PHASE: distrust
    steps: *phase

  verify:
    needs: distrust
    runs-on: *runner
    environment: rotation
    timeout-minutes: 360
    env:
      PHASE: verify
    steps: *phase
