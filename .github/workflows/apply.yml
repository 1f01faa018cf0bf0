# Idle until the variable RESETTLE_CLUSTERS is set. Each run applies every merged plan not yet
# applied, and goes on with an unfinished drain.
name: Apply

on:
  push:
    branches: [main]
    paths: ["plans/**"]
  schedule:
    - cron: "47 * * * *" # for drains, maintenance windows, and merges that start no workflow
  workflow_dispatch:

permissions: {}

jobs:
  apply:
    name: Apply (${{ matrix.cluster }})
    if: vars.RESETTLE_CLUSTERS && github.ref == 'refs/heads/main'
    runs-on: ubuntu-24.04
    timeout-minutes: 240
    strategy:
      fail-fast: false
      matrix:
        cluster: ${{ fromJSON(vars.RESETTLE_CLUSTERS || '["none"]') }}
    concurrency:
      group: resettle-apply-${{ matrix.cluster }}
      cancel-in-progress: false
    environment: resettle-apply-${{ matrix.cluster }} # limit it to main in the repository's settings
    permissions:
      contents: write # to push receipts
      pull-requests: write # to comment the outcome
      issues: write # to show a drain's progress on the dashboard
    env:
      KUBECONFIG: ${{ github.workspace }}/.kubeconfig
    steps:
      - uses: actions/checkout@de0fac2e4500dabe0009e67214ff5f5447ce83dd # v6.0.2
        with:
          fetch-depth: 0
          persist-credentials: false
      - name: Log in to the cluster
        run: umask 077 && printenv KUBECONFIG_TEXT > "$KUBECONFIG"
        env:
          KUBECONFIG_TEXT: ${{ secrets.APPLIER_KUBECONFIG }}
      - uses: ./ # zizmor: ignore[self-repository] actionlint does not know $/ yet
        with:
          command: apply
          cluster: ${{ matrix.cluster }}
          context: ${{ matrix.cluster }}
          policy: ${{ vars.RESETTLE_POLICY || 'policies/default.yaml' }}
          require-approval: true
      - name: Record what a cancelled run has done
        if: cancelled()
        uses: ./ # zizmor: ignore[self-repository] actionlint does not know $/ yet
        with:
          command: record
          cluster: ${{ matrix.cluster }}
          context: ${{ matrix.cluster }}
      - name: Keep receipts that may not have been pushed
        if: failure() || cancelled()
        uses: actions/upload-artifact@043fb46d1a93c77aae656e7c1c64a875d1fc6a0a # v7.0.1
        with:
          name: receipts-${{ strategy.job-index }}
          path: ${{ runner.temp }}/resettle/applied/*/receipt.json
          if-no-files-found: ignore
