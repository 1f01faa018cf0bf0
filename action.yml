name: resettle
description: Propose, verify or apply the evictions that mend pod placement, or judge manifests.

# Check the repository out first, with fetch-depth: 0. Where `cluster` is needed, log in to it.
inputs:
  command:
    description: propose, drain, verify, apply, record or simulate.
    required: true
  cluster:
    description: The cluster's name in plans and records. Needed by all but verify and simulate.
  context:
    description: The kubeconfig context. Default is the current one.
  policy:
    description: The policy file. Verify reads it from the base branch, and holds plans to it, as does apply.
    default: policy.yaml
  scheduler-config:
    description: The cluster's KubeSchedulerConfiguration or a ready one's name.
  split:
    description: Whether propose opens one pull request for each namespace group.
    default: "false"
  nodes:
    description: For drain, a node's name or a label selector. The pull request asks to empty these nodes.
  require-approval:
    description: Whether apply refuses a plan outside the auto-merge path that no person approved.
    default: "false"
  snapshot:
    description: For simulate, the folder of a snapshot.
  manifests:
    description: For simulate, rendered manifests. One file or folder on each line.
  namespace:
    description: For simulate, the namespace of manifests that name none.
  lose-each:
    description: For simulate, a node label, `zone` or `node`. The change must survive the loss of each.
  token:
    description: A token that may write contents, pull requests and issues. For propose and drain, give an app's.
    default: ${{ github.token }}

outputs:
  report:
    description: After simulate, the path of its findings in Markdown, for a comment.
    value: ${{ steps.simulate.outputs.report }}

runs:
  using: composite
  steps:
    - name: Refuse bad inputs
      shell: bash
      run: |
        refuse() { echo "::error::$1" && exit 2; }
        case "$COMMAND" in
          propose | apply | record) [ -n "$CLUSTER" ] || refuse "$COMMAND needs the input cluster" ;;
          drain) [ -n "$CLUSTER" ] && [ -n "$NODES" ] || refuse "drain needs the inputs cluster and nodes" ;;
          verify) [ -n "$GITHUB_BASE_REF" ] || refuse "verify runs only on a pull request" ;;
          simulate) [ -n "$SNAPSHOT" ] && [[ "$MANIFESTS" = *[![:space:]]* ]] || refuse "simulate needs the inputs snapshot and manifests" ;;
          *) refuse "command must be propose, drain, verify, apply, record or simulate" ;;
        esac
        [ "$COMMAND" = drain ] || [ -z "$NODES" ] || refuse "only drain takes the input nodes"
        for switch in "$SPLIT" "$APPROVAL"; do
          [[ "$switch" =~ ^([Tt]rue|[Ff]alse)?$ ]] || refuse "split and require-approval must be true or false"
        done
      env:
        APPROVAL: ${{ inputs.require-approval }}
        CLUSTER: ${{ inputs.cluster }}
        COMMAND: ${{ inputs.command }}
        MANIFESTS: ${{ inputs.manifests }}
        NODES: ${{ inputs.nodes }}
        SNAPSHOT: ${{ inputs.snapshot }}
        SPLIT: ${{ inputs.split }}
    - uses: actions/setup-python@a309ff8b426b58ec0e2a45f0f869d46889d02405 # v6.2.0
      with:
        python-version: "3.13"
    - name: Install resettle
      shell: bash
      run: pip install "$GITHUB_ACTION_PATH"

    - name: Export, plan and propose
      if: inputs.command == 'propose' || inputs.command == 'drain'
      shell: bash
      run: |
        if [ "$POLICY" = policy.yaml ] && [ ! -e policy.yaml ]; then POLICY=recommended; fi
        resettle export ${CONTEXT:+--context "$CONTEXT"} --cluster "$CLUSTER" --policy "$POLICY" --out "$WORK/snapshot"
        resettle gitops records --cluster "$CLUSTER" --policy "$POLICY" --out "$WORK/records"
        resettle plan "$WORK/snapshot" --policy "$POLICY" ${SCHEDULER:+--scheduler-config "$SCHEDULER"} --records "$WORK/records" ${NODES:+--drain="$NODES" --until-empty} --out "$WORK/plan"
        resettle propose "$WORK/plan" --repo . ${SPLIT:+--split}
      env:
        CLUSTER: ${{ inputs.cluster }}
        CONTEXT: ${{ inputs.context }}
        NODES: ${{ inputs.nodes }}
        POLICY: ${{ inputs.policy }}
        RESETTLE_TOKEN: ${{ inputs.token }}
        SCHEDULER: ${{ inputs.scheduler-config }}
        SPLIT: ${{ inputs.split == 'true' && 'yes' || '' }}
        WORK: ${{ runner.temp }}/resettle

    - name: Check the policy and the changed plans
      if: inputs.command == 'verify'
      shell: bash
      run: |
        trusted=$(mktemp -d)
        git worktree add --quiet --detach "$trusted" "origin/$BASE"
        if [ "$POLICY" = policy.yaml ] && [ ! -e policy.yaml ] && [ ! -e "$trusted/policy.yaml" ]; then POLICY=recommended; fi
        resettle policy check "$POLICY"
        cd "$trusted"
        resettle gitops verify "origin/$BASE" --repo "$OLDPWD" --policy "${POLICY#"$GITHUB_WORKSPACE"/}"
      env:
        BASE: ${{ github.base_ref }}
        POLICY: ${{ inputs.policy }}

    - name: Apply, record and comment
      id: apply
      if: inputs.command == 'apply'
      shell: bash
      run: |
        if [ "$POLICY" = policy.yaml ] && [ ! -e policy.yaml ]; then
          echo "::warning::there is no policy.yaml to hold plans to; set the input policy" && POLICY=
        fi
        # The runner signals only the step's own process, so resettle takes the shell's place.
        exec resettle gitops apply ${CONTEXT:+--context "$CONTEXT"} --cluster "$CLUSTER" ${POLICY:+--policy "$POLICY"} ${APPROVAL:+--require-approval} --out "$WORK/applied"
      env:
        APPROVAL: ${{ inputs.require-approval == 'true' && 'yes' || '' }}
        CLUSTER: ${{ inputs.cluster }}
        CONTEXT: ${{ inputs.context }}
        POLICY: ${{ inputs.policy }}
        RESETTLE_TOKEN: ${{ inputs.token }}
        WORK: ${{ runner.temp }}/resettle

    - name: Record what a run that was cut short has done
      if: >-
        always() &&
        (inputs.command == 'record' || steps.apply.outcome == 'failure' || steps.apply.outcome == 'cancelled')
      shell: bash
      run: resettle gitops apply ${CONTEXT:+--context "$CONTEXT"} --cluster "$CLUSTER" --out "$WORK/applied" --record-only
      env:
        CLUSTER: ${{ inputs.cluster }}
        CONTEXT: ${{ inputs.context }}
        RESETTLE_TOKEN: ${{ inputs.token }}
        WORK: ${{ runner.temp }}/resettle

    - name: Judge the manifests
      id: simulate
      if: inputs.command == 'simulate'
      shell: bash
      run: |
        if [ "$POLICY" = policy.yaml ] && [ ! -e policy.yaml ]; then POLICY=; fi
        paths=() status=0 report=$(mktemp "$RUNNER_TEMP/resettle-report.XXXXXX")
        while read -r path; do paths+=(${path:+--manifests="$path"}); done <<< "$MANIFESTS"
        resettle simulate "${paths[@]}" ${NAMESPACE:+--namespace "$NAMESPACE"} ${LOSE_EACH:+--lose-each "$LOSE_EACH"} \
          ${POLICY:+--policy "$POLICY"} ${SCHEDULER:+--scheduler-config "$SCHEDULER"} \
          --only-new --fail-on-findings --annotate --format markdown -- "$SNAPSHOT" > "$report" || status=$?
        if [ -s "$report" ]; then
          echo "report=$report" >> "$GITHUB_OUTPUT"
          cat "$report" >> "$GITHUB_STEP_SUMMARY"
        fi
        exit "$status"
      env:
        LOSE_EACH: ${{ inputs.lose-each }}
        MANIFESTS: ${{ inputs.manifests }}
        NAMESPACE: ${{ inputs.namespace }}
        POLICY: ${{ inputs.policy }}
        SCHEDULER: ${{ inputs.scheduler-config }}
        SNAPSHOT: ${{ inputs.snapshot }}
