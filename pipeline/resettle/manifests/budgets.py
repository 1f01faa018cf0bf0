"""The disruption budgets that would block every drain, once all pods are up."""

from collections.abc import Iterator, Mapping
from typing import NamedTuple

from resettle.manifests.deploy import Deploy
from resettle.manifests.findings import Check, Finding
from resettle.manifests.overlay import UNMADE, Revision
from resettle.manifests.reading import Manifest
from resettle.manifests.recognition import BUDGET
from resettle.manifests.workloads import Key

# $1 has the pods that the manifests' workloads will have, and $2 those that they have now.
# A budget that gives neither limit expects no pods, and so allows nothing.
_BLOCKING = f"""
    WITH covered AS (
        SELECT pod_budgets.namespace, budget, workload, is_daemon, pod_id
        FROM pod_budgets JOIN pod_facts USING (pod_id)
        WHERE NOT is_finished AND NOT is_terminating AND if(
            starts_with(uid, '{UNMADE}'),
            uid IN (SELECT unnest($1::VARCHAR[])),
            uid NOT IN (SELECT unnest($2::VARCHAR[]))
        )
    ),
    counted AS (
        SELECT
            namespace, name AS budget, min_available, max_unavailable, expected,
            coalesce(min_available, max_unavailable) AS given,
            coalesce(as_integer(given), ceil(as_integer(rtrim(given, '%')) * expected / 100)) AS amount
        FROM (SELECT namespace, budget AS name, count(*) AS expected FROM covered GROUP BY ALL)
        JOIN budgets USING (namespace, name)
    ),
    drained AS (FROM covered WHERE NOT is_daemon)
    SELECT DISTINCT namespace, workload, [budget] AS budgets, expected,
        coalesce('minAvailable is ' || min_available, 'maxUnavailable is ' || max_unavailable,
            'it has neither minAvailable nor maxUnavailable') AS setting
    FROM counted JOIN drained USING (namespace, budget)
    WHERE coalesce(if(min_available IS NULL, amount, expected - amount), 0) <= 0
    UNION
    SELECT namespace, workload, list(budget ORDER BY budget), 0, NULL
    FROM drained GROUP BY namespace, workload, pod_id HAVING count(*) > 1
    ORDER BY ALL
"""  # noqa: E501


class _Blocking(NamedTuple):
    namespace: str
    workload: str
    budgets: list[str]
    expected: int
    setting: str | None  # None where the budgets overlap


def blocking_budgets(deploy: Deploy, budgets: Mapping[Key, Manifest]) -> Iterator[Finding]:
    """Of the whole cluster. Those that the manifests have a part in name their manifest."""
    scaled = [each for each in deploy.workloads if each.owner.replicas is not None]
    coming = [pod.uid for each in scaled for pod in deploy.batches[each.key, Revision.NEXT]]
    going = [uid for each in scaled if each.running for uid in each.running.pods]
    manifests = {each.key: each.manifest for each in deploy.workloads}
    for each in deploy.database.rows(_Blocking, _BLOCKING, coming, going):
        key, names = Key(each.namespace, each.workload), " and ".join(each.budgets)
        own = (budgets.get(Key(each.namespace, f"{BUDGET}/{name}")) for name in each.budgets)
        if each.setting:
            pods = f"{each.expected} pod{'s' * (each.expected != 1)}"
            message = (
                f"the budget {names} would block every drain: it selects {pods}, and {each.setting}"
            )
            remedy = "give it maxUnavailable: 1, or keep minAvailable below the replicas"
        else:
            message = (
                f"the budgets {names} would block every drain: the API evicts no pod that has two"
            )
            remedy = "narrow their selectors, or delete one"
        manifest = next(filter(None, own), manifests.get(key))
        yield Finding(key, Check.BUDGET, message, remedy, manifest, subject=tuple(each.budgets))
