"""The receipts of a records folder, as a table."""

from collections.abc import Collection
from datetime import datetime
from pathlib import Path

import pyarrow as pa
from msgspec import Struct

from resettle.records.documents import Entry, Receipt
from resettle.records.folder import read_records
from resettle.snapshot.arrow import table_of


class ReceiptRow(Struct):
    cluster: str
    taken_at: datetime
    plan_digest: str | None
    status: str
    pull_request: str | None
    namespace: str
    pod: str
    workload: str
    rule: str
    outcome: str
    reason: str | None
    node_name: str | None
    predicted_node: str | None
    actual_node: str | None
    evicted_at: datetime | None


def receipts_table(folder: Path | None, clusters: Collection[str] = ()) -> pa.Table:
    """A plan that took several runs has a receipt of each, of which the last one counts."""
    records = read_records(folder) if folder else ()
    receipts = [record for record in records if isinstance(record, Receipt)]
    rows = {
        (receipt.cluster, receipt.plan_digest or receipt.started_at, entry.uid): _row(
            receipt, entry
        )
        for receipt in sorted(receipts, key=lambda each: each.finished_at or each.started_at)
        if not clusters or receipt.cluster in clusters
        for entry in receipt.evictions
    }
    return table_of(ReceiptRow, list(rows.values()))


def _row(receipt: Receipt, entry: Entry) -> ReceiptRow:
    return ReceiptRow(
        receipt.cluster,
        receipt.started_at,
        receipt.plan_digest,
        receipt.status,
        receipt.pull_request,
        entry.namespace,
        entry.pod,
        entry.workload,
        entry.rule,
        entry.outcome,
        entry.reason,
        entry.node,
        entry.predicted_node,
        entry.actual_node,
        entry.evicted_at,
    )
