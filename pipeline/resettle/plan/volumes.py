"""The volumes that keep a node from being called empty, in a plan and when it is applied."""

from resettle.planfile.document import Remaining
from resettle.policy.model import Policy
from resettle.refusal import Reason
from resettle.snapshot.folder import Snapshot
from resettle.sql.database import Database

KeptVolumes = dict[str, tuple[Remaining, ...]]
"""By node. Each goes by the name of its claim, as pvc/NAME."""


def kept_volumes(database: Database) -> KeptVolumes:
    found: KeptVolumes = {}
    for node, volume, claim in database.sql("FROM node_volumes ORDER BY ALL").fetchall():
        namespace, _, name = claim.partition("/")
        remaining = Remaining(
            namespace=namespace,
            pod=f"pvc/{name}",
            workload=f"PersistentVolume/{volume}",
            reason=Reason.PROTECTED,
            message=f"the volume {volume} keeps its data on this node",
            remedy="copy what you need of it, and delete the claim and the volume",
        )
        found[node] = (*found.get(node, ()), remaining)
    return found


def kept_volumes_in(snapshot: Snapshot) -> KeptVolumes:
    """No policy bears on them."""
    database = Database(snapshot, Policy())
    with database.connection:
        return kept_volumes(database)
