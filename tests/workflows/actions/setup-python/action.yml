name: setup-python
description: Gives a pip that checks its argument, and then puts the copy under test on the PATH.
inputs:
  python-version: {description: "", required: true}
runs:
  using: composite
  steps:
    - shell: bash
      run: |
        bin=$(mktemp -d "$RUNNER_TEMP/python.XXXXXX")
        cat > "$bin/pip" <<'PIP'
        #!/bin/bash -e
        [[ $# = 2 && $1 = install && ($2 = git+https://* || -f $2/pyproject.toml) ]]
        ln -s "$COPY_UNDER_TEST" "$(dirname "$0")/resettle"
        PIP
        chmod +x "$bin/pip"
        echo "$bin" >> "$GITHUB_PATH"
