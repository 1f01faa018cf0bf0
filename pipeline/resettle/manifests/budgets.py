"""The disruption budgets that would block every drain, once all pods are up."""

from collections import defaultdict
from collections.abc import Iterator, Mapping
from typing import NamedTuple

from resettle.manifests.controllers import scaled
from resettle.manifests.deploy import Deploy
from resettle.manifests.findings import Check, Finding
from resettle.manifests.overlay import UNMADE, Revision
from resettle.manifests.reading import Manifest
from resettle.manifests.recognition import BUDGET, word_at
from resettle.manifests.updates import is_soon_deleted
from resettle.manifests.workloads import Key, Workload

# $1 has the pods that the manifests' workloads will have, and $2 those that they have now.
_COUNTS = f"""if(
    starts_with(uid, '{UNMADE}'),
    uid IN (SELECT unnest($1::VARCHAR[])),
    uid NOT IN (SELECT unnest($2::VARCHAR[]))
)"""
# A scaled workload is taken at its minimum, but not at none.
_COVERED = f"""
    WITH covered AS (
        SELECT pod_budgets.namespace, budget, workload, is_daemon,
            list(budget ORDER BY budget) OVER (PARTITION BY pod_id) AS budgets,
            NOT is_finished AND NOT (contains(workload, 'Job/') AND starts_with(uid, '{UNMADE}')) AS runs
        FROM pod_budgets JOIN pod_facts USING (pod_id)
        WHERE NOT is_terminating AND {_COUNTS}
    ),
    scalers AS (
        SELECT namespace, workload, sum(greatest(min_replicas, 1))::BIGINT AS least, min(scaler) AS scaler
        FROM scaled_workloads GROUP BY ALL
    )
    SELECT namespace, budget, workload, is_daemon, min_available, max_unavailable, scaler,
        least(count(*) FILTER (runs), "least") AS pods,
        arg_max(budgets, len(budgets)) AS budgets
    FROM covered
    JOIN (SELECT namespace, name AS budget, min_available, max_unavailable FROM budgets) USING (namespace, budget)
    LEFT JOIN scalers USING (namespace, workload)
    GROUP BY namespace, budget, workload, is_daemon, min_available, max_unavailable, scaler, "least"
    ORDER BY ALL
"""  # noqa: E501
_UNCOUNTED = f"""
    SELECT (namespace, budget), arg_min((workload, is_bare), (is_bare, workload))
    FROM (SELECT *, unnest(uids) AS uid FROM uncounted_budgets)
    WHERE {_COUNTS}
    GROUP BY ALL
"""


class _Covered(NamedTuple):
    """The pods of one workload under one budget."""

    namespace: str
    budget: str
    workload: str
    is_daemon: bool
    min_available: str | None
    max_unavailable: str | None
    scaler: str | None
    pods: int
    budgets: list[str]  # of the pod that has most


def blocking_budgets(deploy: Deploy, budgets: Mapping[Key, Manifest]) -> Iterator[Finding]:
    """Of the whole cluster. Those that the manifests have a part in name their manifest."""
    coming = [uid for each in deploy.workloads for uid in _lasting_pods(deploy, each)]
    going = [uid for each in deploy.workloads if each.running for uid in each.running.pods]
    going += [each.owner.uid for each in deploy.workloads]
    manifests = {each.key: each.manifest for each in deploy.workloads}
    uncounted = deploy.database.mapping(_UNCOUNTED, coming, going)
    groups: dict[tuple[str, str], list[_Covered]] = defaultdict(list)
    for each in deploy.database.rows(_Covered, _COVERED, coming, going):
        groups[each.namespace, each.budget].append(each)
    for (namespace, name), covered in groups.items():
        stranger, is_bare = uncounted.get((namespace, name), (None, False))
        fault = _miscounted(covered, stranger, is_bare) if stranger else _too_strict(covered)
        drained = [each for each in covered if not each.is_daemon]
        for each in list(filter(_has_replicas, drained)) or [
            e for e in drained if e.pods or stranger
        ]:
            key = Key(namespace, each.workload)
            for names, words in (((name,), fault), (tuple(each.budgets), _overlap(each))):
                if words:
                    own = [budgets.get(Key(namespace, f"{BUDGET}/{n}")) for n in names]
                    own += [manifests.get(key), manifests.get(Key(namespace, stranger or ""))]
                    manifest = next(filter(None, own), None)
                    yield Finding(key, Check.BUDGET, *words, manifest, subject=names)


def _lasting_pods(deploy: Deploy, workload: Workload) -> list[str]:
    """A Job's pod outlasts its run, unless the Job is deleted soon after it has finished."""
    if workload.manifest and _is_cleaned_up(workload.manifest):
        return []
    revision = Revision.NEXT if (workload.key, Revision.NEXT) in deploy.batches else Revision.THIS
    return [pod.uid for pod in deploy.batches[workload.key, revision]][: workload.least]


def _is_cleaned_up(manifest: Manifest) -> bool:
    keys = "helm.sh/hook-delete-policy", "argocd.argoproj.io/hook-delete-policy"
    policies = " ".join(word_at(manifest.value, "metadata", "annotations", key) for key in keys)
    return "succeeded" in policies.lower() or is_soon_deleted(manifest)


def _setting(given: _Covered) -> str:
    if given.min_available is not None:
        return f"minAvailable is {given.min_available}"
    if given.max_unavailable is not None:
        return f"maxUnavailable is {given.max_unavailable}"
    return "it has neither minAvailable nor maxUnavailable"


def _too_strict(covered: list[_Covered]) -> tuple[str, str] | None:
    """One that gives neither limit expects no pods, and so allows nothing."""
    first, count = covered[0], sum(each.pods for each in covered)
    if first.min_available is None:
        allowed = scaled(first.max_unavailable or "0", count, rounds_up=True)
    else:
        allowed = count - scaled(first.min_available, count, rounds_up=True)
    if allowed > 0 or not count:
        return None
    scaler = next((each.scaler for each in covered if each.scaler), None)
    pods = f"{count} pod{'s' * (count != 1)}" + (f" at the minimum of {scaler}" if scaler else "")
    start = f"the budget {first.budget} would block every drain"
    is_countable = all(_has_replicas(each) for each in covered)
    limit = "maxUnavailable: 1" if is_countable else f"minAvailable: {count - 1}"
    return f"{start}: it selects {pods}, and {_setting(first)}", f"give it {limit} instead"


def _has_replicas(given: _Covered) -> bool:
    return given.workload.partition("/")[0] not in ("Job", "CronJob", "Pod", "DaemonSet")


def _miscounted(covered: list[_Covered], stranger: str, is_bare: bool) -> tuple[str, str]:
    first, managed = covered[0], sum(each.pods for each in covered if _has_replicas(each))
    is_bare = is_bare or stranger.startswith("Pod/")
    effect = "would let too many pods go" if is_bare and managed else "would block every drain"
    message = (
        f"the budget {first.budget} {effect}: {_setting(first)}, which is taken of the replicas of "
        f"its pods' controllers, but it selects {'' if is_bare else 'a pod of '}{stranger}, "
        f"which has {'no controller' if is_bare else 'none'}"
    )
    count = managed or sum(each.pods for each in covered)
    narrow = f"narrow its selector so that it leaves out {stranger}, or " * bool(managed)
    return message, f"{narrow}give it minAvailable: {max(count - 1, 0)} instead"


def _overlap(given: _Covered) -> tuple[str, str] | None:
    """Said under the first of the budgets."""
    if len(given.budgets) == 1 or given.budget != given.budgets[0]:
        return None
    names = " and ".join(given.budgets)
    message = f"the budgets {names} would block every drain: the API evicts no pod that has two"
    return message, "narrow their selectors, or delete one"
