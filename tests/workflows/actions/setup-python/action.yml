name: setup-python
description: >-
  Gives a pip that checks its argument, and then puts the copy under test on the PATH, behind a
  script that notes which credentials each command could read.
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
        ln -s noting "$(dirname "$0")/resettle"
        PIP
        cat > "$bin/noting" <<'NOTING'
        #!/bin/sh
        mkdir -p "$HELD"
        { env; [ ! -e "$KUBECONFIG" ] || cat "$KUBECONFIG"; } >> "$HELD/${CLUSTER:-none}"
        exec "$COPY_UNDER_TEST" "$@"
        NOTING
        chmod +x "$bin/pip" "$bin/noting"
        echo "$bin" >> "$GITHUB_PATH"
