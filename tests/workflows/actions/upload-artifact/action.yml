name: upload-artifact
description: Copies the files to a folder of the artifact's name, where the test finds them.
inputs:
  name: {description: "", required: true}
  path: {description: "", required: true}
  retention-days: {description: ""}
  if-no-files-found: {description: "", default: warn}
runs:
  using: composite
  steps:
    - shell: bash
      run: |
        mkdir -p "$ARTIFACTS/$NAME"
        while read -r found; do cp -R "$found" "$ARTIFACTS/$NAME"; done < <(compgen -G "$PATTERN" | grep .)
      env:
        NAME: ${{ inputs.name }}
        PATTERN: ${{ inputs.path }}
