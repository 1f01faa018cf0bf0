# Checks the plans and the policy of a pull request, with no credentials.
name: Verify

on:
  pull_request: # every one, or a required check would be awaited for ever

permissions: {}

concurrency:
  group: resettle-verify-${{ github.ref }}
  cancel-in-progress: true

jobs:
  verify:
    name: Verify
    runs-on: ubuntu-24.04
    timeout-minutes: 15
    permissions:
      contents: read # to check the pull request out
    steps:
      - uses: actions/checkout@de0fac2e4500dabe0009e67214ff5f5447ce83dd # v6.0.2
        with:
          fetch-depth: 0
          persist-credentials: false
      - uses: ./ # zizmor: ignore[self-repository] actionlint does not know $/ yet
        with:
          command: verify
          policy: ${{ vars.RESETTLE_POLICY || 'policies/default.yaml' }}
