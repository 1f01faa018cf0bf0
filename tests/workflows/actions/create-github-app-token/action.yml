name: create-github-app-token
description: Takes the private key for the token.
inputs:
  client-id: {description: "", required: true}
  private-key: {description: "", required: true}
  permission-contents: {description: ""}
  permission-pull-requests: {description: ""}
  permission-issues: {description: ""}
outputs:
  token: {description: "", value: "${{ inputs.private-key }}"}
runs:
  using: composite
  steps:
    - shell: bash
      run: test -n "$CLIENT"
      env:
        CLIENT: ${{ inputs.client-id }}
