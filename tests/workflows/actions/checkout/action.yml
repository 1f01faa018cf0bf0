name: checkout
description: Leaves a clone as actions/checkout does, with no origin/HEAD, and shallow by default.
inputs:
  ref: {description: "", default: ""}
  fetch-depth: {description: "", default: "1"}
  persist-credentials: {description: "", default: "true"}
  token: {description: "", default: "${{ github.token }}"}
runs:
  using: composite
  steps:
    - shell: bash
      run: |
        git init --quiet --initial-branch master
        git remote add origin "$GITHUB_SERVER_URL/$GITHUB_REPOSITORY"
        git config http.extraheader "Authorization: token $TOKEN"
        fetch=(git fetch --quiet --no-tags origin)
        if [ "$DEPTH" = 0 ]; then
          "${fetch[@]}" '+refs/heads/*:refs/remotes/origin/*'
        else
          fetch+=(--depth "$DEPTH")
        fi
        "${fetch[@]}" "${REF:-$GITHUB_REF}"
        git checkout --quiet --detach FETCH_HEAD
        [ "$PERSIST" = true ] || git config --unset http.extraheader
      env:
        DEPTH: ${{ inputs.fetch-depth }}
        PERSIST: ${{ inputs.persist-credentials }}
        REF: ${{ inputs.ref }}
        TOKEN: ${{ inputs.token }}
