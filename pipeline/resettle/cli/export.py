"""resettle export"""

from __future__ import annotations

from contextlib import closing
from datetime import UTC, datetime
from pathlib import Path
from typing import TYPE_CHECKING

import click

from resettle.cli.common import (
    PATH,
    context_option,
    kubeconfig_option,
    note,
    read_policy,
    warn,
    without_cycle_collection,
)

if TYPE_CHECKING:
    from resettle.export.capture import Capture
    from resettle.policy.model import Policy
    from resettle.snapshot.folder import Snapshot


def _time(_: click.Context, __: click.Parameter, text: str | None) -> datetime | None:
    try:
        moment = None if text is None else datetime.fromisoformat(text)
        return moment and (moment if moment.tzinfo else moment.replace(tzinfo=UTC)).astimezone(UTC)
    except (ValueError, OverflowError):
        raise click.BadParameter(f"{text!r} is not a time, such as 2026-01-31T12:00:00Z") from None


@click.command("export")
@kubeconfig_option
@context_option
@click.option(
    "--from",
    "dumps",
    type=PATH,
    multiple=True,
    help="Read a dump or support bundle: a file, folder, tar or zip, or - for stdin. Repeatable.",
)
@click.option("--cluster", help="The cluster's name. Default: the context's, or `cluster`.")
@click.option(
    "--at", callback=_time, metavar="TIME", help="The snapshot's time, in ISO 8601. Default: now."
)
@click.option(
    "--policy",
    "policy_file",
    type=PATH,
    help="Also capture the metrics that this policy needs. A store keeps its findings.",
)
@click.option("--out", type=PATH, metavar="SNAPSHOT", help="The folder to write.")
@click.option("--store", metavar="STORE", help="Add to a store: a folder, or s3://BUCKET/PREFIX.")
def command(
    kubeconfig: Path | None,
    context: str | None,
    dumps: tuple[Path, ...],
    cluster: str | None,
    at: datetime | None,
    policy_file: Path | None,
    out: Path | None,
    store: str | None,
) -> None:
    """Take a snapshot of a cluster, or of kubectl dumps.

    \b
    resettle export --context production --out snapshot
    kubectl get nodes,pods -A -o json | resettle export --from - --out snapshot
    """
    if (out is None) == (store is None):
        raise click.UsageError("give either --out or --store")
    if dumps and (kubeconfig or context):
        raise click.UsageError("--from reads no cluster, so it takes no --kubeconfig or --context")
    if cluster is not None and not (cluster.strip() and cluster.isprintable()):
        raise click.BadParameter("must be a printable name", param_hint="--cluster")

    from resettle.files import require_replaceable
    from resettle.snapshot.folder import is_snapshot, write_snapshot

    # Whatever can be refused is refused before the cluster is read.
    policy = read_policy(policy_file) if policy_file or store is not None else None
    if store is not None:
        from resettle.store.location import open_store
        from resettle.store.write import add_snapshot

        opened = open_store(store)
    elif out is not None:
        require_replaceable(out, "snapshot", is_snapshot)

    taken_at = at or datetime.now(UTC).replace(microsecond=0)
    with without_cycle_collection():
        if dumps:
            name, capture = _from_dumps(dumps)
        else:
            name, capture = _from_cluster(kubeconfig, context, cluster, policy)
        _warn_of_missing_nodes(capture)
        snapshot = capture.snapshot(cluster or name, taken_at)
    summary = f"{capture.count('Node'):,} nodes and {capture.count('Pod'):,} pods"
    del capture  # the store's queries need the memory

    if dumps:  # a cluster's refusal of a kind has been told as it came
        _warn_of_missing_kinds(snapshot)
    if out is not None:
        write_snapshot(snapshot, out)
        note(f"Exported {summary} to {out}")
    elif policy is not None:
        note(f"Exported {summary} to {add_snapshot(opened, snapshot, policy)}")


def _from_dumps(dumps: tuple[Path, ...]) -> tuple[str, Capture]:
    from resettle.export.dumps import read_dumps

    return "cluster", read_dumps(dumps, warn)


def _from_cluster(
    kubeconfig: Path | None, context: str | None, name: str | None, policy: Policy | None
) -> tuple[str, Capture]:
    from resettle.export.live import capture_cluster
    from resettle.kube.client import connect

    with closing(connect(kubeconfig, context)) as client:
        name = name or client.cluster_name
        return name, capture_cluster(client, warn, policy and policy.for_cluster(name))


def _warn_of_missing_kinds(snapshot: Snapshot) -> None:
    from resettle.policy.model import Policy
    from resettle.sql.database import Database

    database = Database(snapshot, Policy())
    with closing(database.connection):
        for message in database.values("SELECT message FROM uncaptured"):
            warn(message)


def _warn_of_missing_nodes(capture: Capture) -> None:
    nodes = {None, *capture.node_names()}
    if strays := [pod for pod in capture.pods() if pod.node_name not in nodes]:
        first = min((pod.namespace, pod.name, pod.node_name) for pod in strays)
        others = f", and {len(strays) - 1:,} more like it" if strays[1:] else ""
        warn(
            f"pod {first[0]}/{first[1]} is on node {first[2]}, which is missing; "
            f"it will be left alone{others}"
        )
