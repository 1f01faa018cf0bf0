"""Running users' own SQL where it sees the snapshot and nothing else."""

import threading
from typing import Protocol

import duckdb
import pyarrow as pa

from resettle.errors import InputError
from resettle.policy.model import Policy
from resettle.policy.rules import UserQuery
from resettle.sql import catalog
from resettle.sql.connection import connect
from resettle.sql.policy_tables import strategies_of

USER_SELECTIONS = "user_selections"
TIME_LIMIT_SECONDS = 120
_SCHEMA = pa.schema(
    {
        "strategy_id": pa.int64(),
        "namespace": pa.string(),
        "name": pa.string(),
        "reason": pa.string(),
        "may_return": pa.bool_(),
    }
)


class _Views(Protocol):
    policy: Policy

    def names(self) -> set[str]: ...
    def table(self, text: str) -> pa.Table: ...


def select_pods(database: _Views) -> pa.Table:
    """The rows of every user rule in the policy."""
    parts = [
        _run(database, index, strategy.rule)
        for index, (_, strategy) in enumerate(strategies_of(database.policy))
        if isinstance(strategy.rule, UserQuery)
    ]
    return pa.concat_tables([_SCHEMA.empty_table(), *parts])


def _run(database: _Views, strategy_id: int, rule: UserQuery) -> pa.Table:
    sandbox = _sandbox(database, rule)
    watchdog = threading.Timer(TIME_LIMIT_SECONDS, sandbox.interrupt)
    watchdog.start()
    try:
        statements = sandbox.extract_statements(rule.sql)
        if [each.type for each in statements] != [duckdb.StatementType.SELECT]:
            raise InputError(f"rule {rule.name}: its SQL must be exactly one SELECT")
        result = sandbox.sql(rule.sql)
        columns = {column.lower() for column in result.columns}
        if missing := {"namespace", "name", "reason"} - columns:
            raise InputError(
                f"rule {rule.name}: its SQL must return the columns namespace, name and reason, "
                f"and lacks {', '.join(sorted(missing))}"
            )
        may_return = "coalesce(may_return::BOOLEAN, false)" if "may_return" in columns else "false"
        rows = result.select(
            f"{strategy_id}::BIGINT AS strategy_id, namespace::VARCHAR AS namespace, "
            "name::VARCHAR AS name, coalesce(reason::VARCHAR, 'selected') AS reason, "
            f"{may_return} AS may_return"
        )
        return rows.to_arrow_table().cast(_SCHEMA)
    except duckdb.InterruptException as error:
        raise InputError(f"rule {rule.name}: stopped after {TIME_LIMIT_SECONDS} s") from error
    except duckdb.Error as error:
        raise InputError(f"rule {rule.name}: {error}") from error
    finally:
        watchdog.cancel()
        sandbox.close()


def _sandbox(database: _Views, rule: UserQuery) -> duckdb.DuckDBPyConnection:
    """A second database with copies of the views that the rule names, and no way out."""
    sandbox = connect()
    for name in sorted(catalog.words_in(rule.sql) & database.names()):
        if not _reads(name, USER_SELECTIONS):
            table = database.table(f"SELECT {_place_columns(database, name)} FROM {name}")
            sandbox.register(name, table)
    sandbox.execute(
        "SET temp_directory = ''; SET enable_external_access = false; SET lock_configuration = true"
    )
    return sandbox


def _place_columns(database: _Views, name: str) -> str:
    """As in `resettle query`, every view has `cluster` and `taken_at`: the rule's only clock."""
    own = database.table(f"FROM {name} LIMIT 0").column_names
    added = [column for column in ("cluster", "taken_at") if column not in own]
    return ", ".join(["*", *(f"(SELECT {column} FROM snapshot) AS {column}" for column in added)])


def _reads(name: str, source: str) -> bool:
    """Whether a view rests on `source`. A rule cannot read the findings that it adds to."""
    view = catalog.views().get(name)
    return name == source or (view is not None and any(_reads(s, source) for s in view.sources))
