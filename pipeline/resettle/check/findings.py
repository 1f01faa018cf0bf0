"""Reading the findings, and what could not be checked."""

from typing import NamedTuple

from resettle.sql.database import Database


class Finding(NamedTuple):
    """A row of queries/rules/findings.sql."""

    strategy_id: int
    profile: str
    rule: str
    kind: str
    is_hard: bool
    action: str
    namespace: str | None
    workload: str | None
    pod: str | None
    node_name: str | None
    message: str
    pod_id: int | None
    subject_id: int | None
    urgency: int


def read_findings(database: Database) -> list[Finding]:
    """Every finding, in an order that depends on nothing but their content."""
    order = "namespace, workload, pod, node_name, rule, kind, message, subject_id, strategy_id"
    return database.rows(Finding, f"FROM findings ORDER BY {order}")


def identity(finding: Finding) -> tuple[object, ...]:
    """Equal for the same finding under two profiles."""
    return finding[2:]


def read_unverified(database: Database) -> tuple[str, ...]:
    return tuple(database.values("FROM unverified"))


def read_caveats(database: Database, *topics: str) -> list[str]:
    """What `unverified` says, but of the uncaptured kinds only those that bear on the findings or
    on these `topics`, in one sentence. `export` has said the rest."""
    lacking = database.sql("SELECT kind, bears_on, message FROM uncaptured").fetchall()
    said = {message for _, _, message in lacking}
    caveats = [message for message in read_unverified(database) if message not in said]
    bearing = {kind: text for kind, topic, text in lacking if topic in ("findings", *topics)}
    if len(bearing) < 2:
        return [*bearing.values(), *caveats]
    *kinds, last = bearing
    return [f"No {', '.join(kinds)} or {last} objects were captured, so none is heeded.", *caveats]
