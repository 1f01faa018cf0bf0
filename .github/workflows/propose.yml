# Idle until the variable RESETTLE_CLUSTERS lists kubeconfig contexts, such as ["production"].
name: Propose

on:
  schedule:
    - cron: "17 * * * *" # runs on the hour are the likeliest to be dropped
  workflow_dispatch:
    inputs:
      cluster:
        description: For a drain, its cluster
        type: string
      nodes:
        description: For a drain, a node's name or a label selector
        type: string

permissions: {}

jobs:
  propose:
    name: Propose (${{ matrix.cluster }})
    if: vars.RESETTLE_CLUSTERS && github.ref == 'refs/heads/main'
    runs-on: ubuntu-24.04
    timeout-minutes: 30
    strategy:
      fail-fast: false
      matrix:
        cluster: ${{ fromJSON(inputs.nodes && format('[{0}]', toJSON(inputs.cluster)) || vars.RESETTLE_CLUSTERS || '["none"]') }}
    concurrency:
      group: resettle-${{ inputs.nodes && 'drain' || 'propose' }}-${{ matrix.cluster }}
      cancel-in-progress: false
    environment: resettle-export-${{ matrix.cluster }} # limit it to main in the repository's settings
    permissions:
      contents: read # the app's token does the writing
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
          KUBECONFIG_TEXT: ${{ secrets.EXPORTER_KUBECONFIG }}
      - name: Get the app's token
        id: app
        if: vars.RESETTLE_APP_CLIENT_ID
        uses: actions/create-github-app-token@1b10c78c7865c340bc4f6099eb2f838309f1e8c3 # v3.1.1
        with:
          client-id: ${{ vars.RESETTLE_APP_CLIENT_ID }}
          private-key: ${{ secrets.RESETTLE_APP_PRIVATE_KEY }}
          permission-contents: write
          permission-pull-requests: write
          permission-issues: write
      - uses: ./ # zizmor: ignore[self-repository] actionlint does not know $/ yet
        with:
          command: ${{ inputs.nodes && 'drain' || 'propose' }}
          nodes: ${{ inputs.nodes }}
          cluster: ${{ matrix.cluster }}
          context: ${{ matrix.cluster }}
          policy: ${{ vars.RESETTLE_POLICY || 'policies/default.yaml' }}
          scheduler-config: ${{ vars.RESETTLE_SCHEDULER_CONFIG }}
          token: ${{ steps.app.outputs.token || secrets.RESETTLE_TOKEN }}
      - name: Keep the snapshot
        # It names every pod and node, and whoever can read the repository can download it.
        if: ${{ !cancelled() && github.event.repository.private }}
        continue-on-error: true # Enterprise Server takes only v3 of this action
        uses: actions/upload-artifact@043fb46d1a93c77aae656e7c1c64a875d1fc6a0a # v7.0.1
        with:
          name: snapshot-${{ strategy.job-index }}
          path: ${{ runner.temp }}/resettle/snapshot
          retention-days: 7
