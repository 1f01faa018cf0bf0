"""Put each world's probes to the real scheduler and to the model, and compare."""

import random
from collections import Counter
from dataclasses import dataclass, field
from datetime import UTC, datetime

import numpy as np

from resettle.export.live import capture_cluster
from resettle.kube.client import connect
from resettle.model.cluster import ClusterModel
from resettle.model.filters import Filters
from resettle.model.scores import Scores
from resettle.plan.steering import steer
from resettle.policy.model import Policy
from resettle.policy.scheduler.load import load_scheduler_config
from resettle.sql.database import Database
from tests.builders import PREFERRED
from tests.differential.profiles import SCORES
from tests.differential.real import real_scheduler, write_configuration
from tests.differential.specs import GPU, HUGE_PAGES
from tests.differential.worlds import fixtures, make_world
from tests.support.api import path_of
from tests.support.cluster import Cluster

PROBES_PER_WORLD = 50
FILTERS = (
    *("NodeUnschedulable", "TaintToleration", "NodeAffinity", "NodePorts"),
    *(f"NodeResourcesFit ({name})" for name in ("cpu", "memory", "pods", "ephemeral-storage")),
    *(f"NodeResourcesFit ({name})" for name in (GPU, HUGE_PAGES)),
    *("VolumeBinding", "VolumeZone", "VolumeRestrictions", "NodeVolumeLimits"),
    *("PodTopologySpread", "InterPodAffinity", "InterPodAntiAffinity", "NominatedPods"),
)


@dataclass
class Tally:
    cases: int = 0
    placed: int = 0
    steered: int = 0
    nodes: int = 0  # results on one pod and one node
    scored: int = 0  # those that came with a score
    rejected: Counter = field(default_factory=Counter)
    rejected_alone: Counter = field(default_factory=Counter)  # where no other filter did
    ranked: Counter = field(default_factory=Counter)  # cases in which a score told nodes apart
    disagreements: list = field(default_factory=list)

    def count(self, outcome, results, node_count):
        self.cases += 1
        self.placed += outcome.node is not None
        self.nodes += node_count
        self.scored += len(outcome.scores)
        rejections = sum(mask.astype(int) for mask in results.values())
        for name, mask in results.items():
            self.rejected[name] += int(mask.sum())
            self.rejected_alone[name] += int((mask & (rejections == 1)).sum())
        for name in SCORES:
            self.ranked[name] += len({each.get(name) for each in outcome.scores.values()}) > 1

    def untested(self):
        """The filters that never decided a node alone, and the scores that never mattered."""
        idle = [name for name in FILTERS if not self.rejected_alone[name]]
        return idle + [f"{name} score" for name in SCORES if not self.ranked[name]]

    def report(self):
        lines = [*self.disagreements, f"{'Filter':40}{'Rejected':>10}{'Alone':>10}"]
        lines += [f"{n:40}{self.rejected[n]:10}{self.rejected_alone[n]:10}" for n in FILTERS]
        lines += ["", f"{'Score':40}{'Told nodes apart':>20}"]
        lines += [f"{name:40}{self.ranked[name]:20}" for name in SCORES]
        summary = (
            f"{self.cases} cases ({self.placed} placed, {self.steered} steered), "
            f"{self.nodes} node results, "
            f"{self.scored} scores: {len(self.disagreements)} disagreements"
        )
        return "\n".join([*lines, "", summary])


def run(seeds, progress=lambda seed, tally: None):
    """Compare on the world of each seed. No controller runs, so worlds stay as they were made."""
    tally = Tally()
    with Cluster(live=False) as cluster:
        cluster.load(fixtures())
        for seed in seeds:
            world = make_world(seed, PROBES_PER_WORLD)
            cluster.load(world.objects)
            for pod in world.terminating:
                cluster.call("DELETE", path_of("Pod", *_key(pod)))
            _compare(cluster, world, seed, tally)
            _clear(cluster, world)
            progress(seed, tally)
    return tally


def _compare(cluster, world, seed, tally):
    """A placed probe stays for the later ones to meet, unless chance picked its node."""
    file = write_configuration(cluster, world.configuration)
    with real_scheduler(cluster, file) as scheduler:
        model, dice = _Model(cluster, file), random.Random(seed)
        for key in map(_key, world.probes):
            pod = model.ids[key]
            steered = _steer(cluster, model, key, dice) if dice.random() < 0.5 else None
            tally.steered += steered is not None
            outcome = scheduler.place(*key)
            tally.count(outcome, model.filters.rejected(pod), model.cluster.nodes.count)
            rows = {"pod": pod, "replacement": model.cluster.pods.replacement(pod)}
            for role, row in rows.items():
                if difference := model.difference(row, outcome, steered):
                    tally.disagreements.append(f"seed {seed}, {role} {'/'.join(key)}: {difference}")
                    break
            if outcome.node is None:
                cluster.delete("Pod", *key)
            elif outcome.is_tie:
                scheduler.remove(*key, witness=model.witness)
            else:
                row = rows["replacement" if pod % 2 else "pod"]
                model.cluster.ledger.place(row, model.cluster.nodes.ids[outcome.node])


def _steer(cluster, model, key, dice):
    """Give a gated pod the planner's term for some nodes, and return those that match it."""
    wanted = np.array([dice.random() < 0.4 for _ in model.cluster.nodes.names])
    if not (found := steer(model.cluster, model.filters.feasible(model.ids[key]), wanted, ())):
        return None
    steering, matching = found
    expressions = [
        {"key": label, "operator": operator, "values": values}
        for operator, given in (("In", steering.labels), ("NotIn", steering.avoided))
        for label, values in given.items()
    ]
    expressions.append({"key": "resettle.io/steered", "operator": "DoesNotExist"})
    spec = cluster.call("GET", path_of("Pod", *key))["spec"]
    terms = spec.get("affinity", {}).get("nodeAffinity", {}).get(PREFERRED, [])
    terms.append({"weight": 100, "preference": {"matchExpressions": expressions}})
    cluster.patch("Pod", *key, {"spec": {"affinity": {"nodeAffinity": {PREFERRED: terms}}}})
    return matching


class _Model:
    def __init__(self, cluster, configuration_file):
        client = connect(cluster.exporter, None)
        try:
            capture = capture_cluster(client, _fail)
        finally:
            client.close()
        config = load_scheduler_config(configuration_file, lambda _: None)
        database = Database(capture.snapshot("test", datetime.now(UTC)), Policy(), config)
        self.cluster = ClusterModel(database)
        self.filters, self.scores = Filters(self.cluster), Scores(self.cluster)
        pods = database.sql("SELECT namespace, name, pod_id, is_live FROM pod_facts").fetchall()
        self.ids = {(namespace, name): pod for namespace, name, pod, _ in pods}
        self.witness = min((namespace, name) for namespace, name, _, is_live in pods if is_live)

    def difference(self, row, outcome, steered):
        """How the model differs on the feasible nodes, or else on their scores."""
        nodes = np.flatnonzero(self.filters.feasible(row))
        names = [self.cluster.nodes.names[node] for node in nodes]
        if set(names) != outcome.feasible:
            results = self.filters.rejected(row).items()
            refused = {
                node: [name for name, mask in results if mask[self.cluster.nodes.ids[node]]]
                for node in sorted(outcome.feasible - set(names))
            }
            allowed = sorted(set(names) - outcome.feasible)
            return f"only the model allows {allowed}, and rejects {refused}. {outcome.message}"
        modelled = self.scores.by_plugin(row, nodes, steered)
        for plugin in SCORES if outcome.scores else ():
            ours = modelled.get(plugin, np.zeros(len(nodes)))
            theirs = [outcome.scores[name].get(plugin, 0) for name in names]
            if np.ptp(ours - theirs):  # the model leaves out what all nodes share
                return f"the model's {plugin} scores {names} as {ours.tolist()}, not {theirs}"
        totals = self.scores.total(row, nodes, steered)
        if outcome.node and totals[names.index(outcome.node)] < totals.max():
            return f"it went to {outcome.node}, but the model totals {names} as {totals.tolist()}"
        return None


def _clear(cluster, world):
    places = {(item["kind"], item["metadata"].get("namespace")) for item in world.objects}
    options = {"gracePeriodSeconds": 0, "propagationPolicy": "Background"}
    for place in places:
        cluster.call("DELETE", path_of(*place), options)


def _key(pod):
    return pod["metadata"]["namespace"], pod["metadata"]["name"]


def _fail(warning):
    raise AssertionError(f"the export is not whole: {warning}")
