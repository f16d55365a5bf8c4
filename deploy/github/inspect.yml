# Fails each week once a credential is near its end, or overdue for rotation.
# Copy it to .github/workflows/; docs/ci.md lists what it needs.
name: Inspect credentials

on:
  schedule:
    - cron: "17 6 * * 1"
  workflow_dispatch:

permissions:
  id-token: write

defaults:
  run:
    shell: bash

env:
  KOPS_CLUSTER_NAME: ${{ vars.KOPS_CLUSTER_NAME }}
  KOPS_STATE_STORE: ${{ vars.KOPS_STATE_STORE }}

jobs:
  inspect:
    runs-on: ${{ vars.ROTATOR_RUNNER || 'ubuntu-latest' }}
    environment: rotation
    timeout-minutes: 20
    steps:
      - name: Install rotator
        env:
          ROTATOR_URL: ${{ vars.ROTATOR_URL }}
          ROTATOR_SHA256: ${{ vars.ROTATOR_SHA256 }}
          API_KUBECONFIG: ${{ vars.ROTATOR_KUBECONFIG }}
        run: |
          mkdir -p "$RUNNER_TEMP/bin" && cd "$RUNNER_TEMP/bin"
          curl --fail --silent --show-error --location --retry 3 --output rotator.tar.gz "$ROTATOR_URL"
          echo "$ROTATOR_SHA256  rotator.tar.gz" | sha256sum --check --strict
          tar -xzf rotator.tar.gz rotator
          pwd >> "$GITHUB_PATH"
          if [ -n "$API_KUBECONFIG" ]; then
            echo "$API_KUBECONFIG" > "$RUNNER_TEMP/kubeconfig"
            echo "KUBECONFIG=$RUNNER_TEMP/kubeconfig" >> "$GITHUB_ENV"
          fi
      - uses: aws-actions/configure-aws-credentials@v4
        with:
          aws-region: ${{ vars.AWS_REGION }}
          role-to-assume: ${{ vars.ROTATOR_READ_ROLE_ARN }}
      - name: Inspect
        run: rotator inspect --fail-within 90d --max-age 365d --output markdown >> "$GITHUB_STEP_SUMMARY"
