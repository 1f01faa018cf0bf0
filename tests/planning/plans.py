"""Planning for the tiny clusters of tests/builders.py."""

from pathlib import Path

import yaml

from resettle.plan.planner import plan_in_full
from resettle.plan.recheck import recheck
from resettle.policy.load import from_document
from resettle.policy.scheduler.model import SchedulerConfig
from tests.builders import find, manifest, manifests, policy_document, policy_of, snapshot_of

TAINTS = {"RemovePodsViolatingNodeTaints": {}}
SPREAD = {"RemovePodsViolatingTopologySpreadConstraint": {}}
SOFT_SPREAD = {
    "RemovePodsViolatingTopologySpreadConstraint": {
        "constraints": ["DoNotSchedule", "ScheduleAnyway"]
    }
}
APART = {"RemovePodsViolatingInterPodAntiAffinity": {}}
AFFINITY = {
    "RemovePodsViolatingNodeAffinity": {
        "nodeAffinityType": ["requiredDuringSchedulingIgnoredDuringExecution"]
    }
}
HARD_RULES = TAINTS | SPREAD | APART | AFFINITY

RETIRING = {"taints": ["retiring"]}
BY_ZONE = [{"topologyKey": "zone"}]
BY_HOST = [{"topologyKey": "host"}]

SCENARIOS = {
    name: scenario
    for file in sorted(Path(__file__).with_name("scenarios").glob("*.yaml"))
    for name, scenario in yaml.safe_load(file.read_text()).items()
}


def make_plan(*arguments, **options):
    plan, solution = plan_in_full(*arguments, **options)
    solution.database.connection.close()
    return plan


def plan_of(items, plugins, scheduler=None, holds=(), captured="all", **top_level):
    snapshot = snapshot_of(items, captured=captured)
    return make_plan(snapshot, policy_of(plugins, **top_level), scheduler, holds)


def plan_for(nodes, workloads, plugins, objects=(), **options):
    return plan_of(manifests(nodes, workloads, objects), plugins, **options)


def verdicts(items, plugins, moves, all_approved=(), **top_level):
    snapshot, policy = snapshot_of(items, captured="all"), policy_of(plugins, **top_level)
    judged = recheck(snapshot, policy, SchedulerConfig(), moves, all_approved)
    return {each.move.pod: each.reason or each.action for each in judged}


def make_unready(items, *pods):
    for name in pods:
        find(items, "Pod", name)["status"]["conditions"] = [{"type": "Ready", "status": "False"}]


def evicted(plan):
    return sorted(move.pod for move in plan.moves)


def reasons(plan):
    """Why each pod, or each workload whose finding names no pod, is left."""
    return {each.pod or each.workload or each.node: each.reason for each in plan.blocked}


def blocked(plan, name):
    return next(each for each in plan.blocked if name in (each.pod, each.pod or each.workload))


def priority_class(name, value, **rest):
    return manifest("scheduling.k8s.io/v1", "PriorityClass", name, value=value, **rest)


def scenario_document(scenario):
    return scenario.get("policy") or policy_document(scenario["plugins"])


def scenario_policy(scenario):
    return from_document(scenario_document(scenario), "policy.yaml")


def scenario_manifests(scenario):
    return manifests(scenario["nodes"], scenario["workloads"], scenario.get("objects", ()))
