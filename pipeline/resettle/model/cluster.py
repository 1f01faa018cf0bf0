"""A cluster as the model sees it."""

from collections.abc import Hashable, Iterator
from contextlib import contextmanager
from functools import cache

from resettle.model.changes import MOST_NODES
from resettle.model.constraints import Constraints
from resettle.model.growing import GrowingNodes
from resettle.model.ledger import Ledger
from resettle.model.nodes import Nodes
from resettle.model.pods import Pods
from resettle.model.specs import Specs
from resettle.model.templates import Templates
from resettle.model.volumes import Volumes
from resettle.policy.scheduler.model import SchedulerProfile
from resettle.sql.database import Database
from resettle.sql.policy_tables import schedulers_of

_ADDED_AFFINITY = """
    SELECT scheduler_name, id_of(added_affinity) FROM policy_schedulers
    WHERE added_affinity IS NOT NULL
"""
_NOMINATED = """
    SELECT pod_id, node_facts.node_id FROM pods JOIN pod_facts USING (uid)
    JOIN node_facts ON node_facts.node_name = nominated_node WHERE is_waiting ORDER BY pod_id
"""
_CAN_GROW = "SELECT 1 FROM node_templates LIMIT 1"
# Each new node has a pod. Arrays for more would slow every filter down.
_SPARE = f"""
    SELECT least(count(*), {MOST_NODES}, 100 + count(*) FILTER (is_waiting) + 2 * max(listed))
    FROM pod_facts, (SELECT count(*) AS listed FROM nodes)
"""
_UNKNOWN_PROFILE = SchedulerProfile("", unmodelled="it has no profile")


class ClusterModel:
    def __init__(self, database: Database, grows: bool = False) -> None:
        """With `grows`, the node groups may add nodes in a what-if."""
        self.database = database
        self.minor_version: int | None = database.values("SELECT minor FROM cluster_version")[0]
        self.nodes = _growing(database) if grows and database.values(_CAN_GROW) else Nodes(database)
        self.pods = Pods(database)
        self.specs = Specs(database, self.pods)
        self.ledger = Ledger(self.nodes, self.pods, self.specs)
        self.constraints = Constraints(database, self.nodes, self.pods, self.ledger)
        self.volumes = Volumes(database, self.nodes, self.pods, self.ledger)
        self.added_affinity: dict[str, int] = database.mapping(_ADDED_AFFINITY)
        self.nominated: dict[int, int] = database.mapping(_NOMINATED)
        self.owed: list[int] = database.values("FROM owed_pods ORDER BY pod_id")
        self._most_offered = self.ledger.allocatable.max(axis=1, initial=1)
        self._profiles = schedulers_of(database.policy, database.scheduler)
        self.equivalence_class = cache(self._equivalence_class)

    @contextmanager
    def what_if(self) -> Iterator[None]:
        """Take back, on leaving, whatever was done inside to the nodes and to the ledger."""
        changes = self.nodes.changes
        try:
            with self.ledger.what_if():
                yield
        finally:
            self.nodes.changes = changes

    def profile(self, row: int) -> SchedulerProfile:
        return self._profiles.get(self.specs[row].scheduler_name, _UNKNOWN_PROFILE)

    def size(self, row: int) -> int:
        """Its largest request, in millionths of the most that any node offers."""
        return int((self.specs.amounts(row) / self._most_offered).max() * 10**6)

    def _equivalence_class(self, row: int) -> Hashable:
        """Equal for rows that the scheduler cannot tell apart."""
        shape, pin = self.pods.shape_id.item(row), self.pods.pins.get(row)
        claims = self.volumes.claims(row)
        return (shape, pin, *(claim.name for claim in claims)) if pin or claims else shape


def _growing(database: Database) -> Nodes:
    return GrowingNodes(database, Templates(database), database.values(_SPARE)[0])
