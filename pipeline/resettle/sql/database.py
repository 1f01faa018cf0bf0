"""A DuckDB database over one snapshot and one policy, which builds views as they are needed."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from concurrent.futures import FIRST_COMPLETED, Future, ThreadPoolExecutor, wait
from contextlib import contextmanager
from graphlib import TopologicalSorter
from pathlib import Path
from typing import Any, NamedTuple, TypeVar

import duckdb
import pyarrow as pa
from msgspec import Struct

from resettle.errors import InputError
from resettle.policy.model import Policy
from resettle.policy.rules import RULES
from resettle.policy.scheduler.model import SchedulerConfig
from resettle.snapshot.arrow import table_of
from resettle.snapshot.folder import Snapshot
from resettle.sql import catalog
from resettle.sql.connection import connect
from resettle.sql.policy_tables import policy_tables, strategies_of
from resettle.sql.user_rules import USER_SELECTIONS, select_pods

_Row = TypeVar("_Row", bound=NamedTuple)

_COPIED_BYTES = 100_000
_NO_FINDINGS = """
    SELECT 0::BIGINT AS strategy_id, '' AS kind, false AS is_hard, '' AS action, 0 AS pod_id,
        '' AS message
    WHERE false
"""


class Emptied(Struct):
    """A row of `emptied_nodes`: a node whose pods a plan is to move."""

    node_name: str
    strategy_id: int | None = None  # of the ConsolidateNodes that chose it; None for a drain


class Database:
    _connect = staticmethod(connect)

    def __init__(
        self,
        snapshot: Snapshot,
        policy: Policy,
        scheduler: SchedulerConfig | None = None,
        emptied: Sequence[Emptied] = (),
    ) -> None:
        self.snapshot = snapshot
        self.policy = policy = policy.for_cluster(snapshot.info.cluster)
        self.scheduler = scheduler or policy.settings.scheduler_config
        self.connection = self._connect()
        self._policy_tables = policy_tables(policy, self.scheduler)
        self._policy_tables["emptied_nodes"] = lambda: table_of(Emptied, emptied)
        self._built: set[str] = set()
        enabled = {strategy.rule.table for _, strategy in strategies_of(policy)}
        self._rule_is_enabled = {rule.table: rule.table in enabled for rule in RULES}

    def names(self) -> set[str]:
        """Everything that `need` can build."""
        return {*self.snapshot.tables, *self._policy_tables, *catalog.views(), USER_SELECTIONS}

    def need(self, *names: str) -> None:
        """Build these views as tables, after whatever they read. Other names are passed over."""
        graph: dict[str, list[str]] = {}
        self._gather(names, graph)
        unbuilt = graph.keys() - self._built  # a user's rule may have built some meanwhile
        order = TopologicalSorter({name: unbuilt.intersection(graph[name]) for name in unbuilt})
        order.prepare()
        # Most of a view's time goes into planning it, which takes one core. So two go at once.
        with ThreadPoolExecutor(2) as pool:
            running: set[Future[str]] = set()
            while order.is_active():
                running |= {pool.submit(self._materialize, name) for name in order.get_ready()}
                done, running = wait(running, return_when=FIRST_COMPLETED)
                order.done(*(future.result() for future in done))

    def sql(
        self, text: str, parameters: Sequence[Any] | Mapping[str, Any] | None = None
    ) -> duckdb.DuckDBPyConnection:
        """Run `text`, and return the connection to fetch the result from."""
        self._need_sources(text)
        return self.connection.execute(text, parameters)

    def rows(self, kind: type[_Row], text: str, *parameters: object) -> list[_Row]:
        """Each field of `kind` is the result's column of that name."""
        columns = ", ".join(f'"{name}"' for name in kind._fields)
        return list(map(kind._make, self._fetch(f"SELECT {columns} FROM ({text})", parameters)))

    def values(self, text: str, *parameters: object) -> list[Any]:
        """A result of one column."""
        return [value for (value,) in self._fetch(text, parameters)]

    def mapping(self, text: str, *parameters: object) -> dict[Any, Any]:
        """A result of two columns, from the first to the second."""
        return dict(self._fetch(text, parameters))

    def _fetch(self, text: str, parameters: Sequence[object]) -> list[Any]:
        return self.sql(text, parameters).fetchall()

    def table(self, text: str, *parameters: object) -> pa.Table:
        self._need_sources(text)
        return self.connection.sql(text, params=parameters or None).to_arrow_table()

    def over(self, snapshot: Snapshot, emptied: Sequence[Emptied] = ()) -> "Database":
        """Another database, with the same policy and scheduler."""
        return Database(snapshot, self.policy, self.scheduler, emptied)

    def _need_sources(self, text: str) -> None:
        self.need(*sorted(catalog.words_in(text) & self.names()))

    def _gather(self, names: Iterable[str], graph: dict[str, list[str]]) -> None:
        """Load the tables that these names rest on, and add the views to `graph`."""
        for name in names:
            if name in self._built or name in graph:
                continue
            if view := catalog.views().get(name):
                graph[name] = [] if self._is_disabled(view) else view.sources
                self._gather(graph[name], graph)
            elif name in self.names():
                self._load(name)
                self._built.add(name)

    def _load(self, name: str) -> None:
        """A small table is copied in, since each view that reads it is then quicker to plan."""
        table = self._source(name)
        with _reading():
            size = table.stat().st_size if isinstance(table, Path) else table.nbytes
            if size > _COPIED_BYTES and name in self.snapshot.tables:
                self._relation(table).create_view(name)
            else:
                self._relation(table).create(name)

    def _relation(self, table: pa.Table | Path) -> duckdb.DuckDBPyRelation:
        if not isinstance(table, Path):
            return self.connection.from_arrow(table)
        # A folder's name is neither a glob nor a partition.
        literal = "".join(f"[{c}]" if c in "*?[" else c for c in str(table.absolute()))
        return self.connection.read_parquet(literal, hive_partitioning=False)

    def _source(self, name: str) -> pa.Table | Path:
        if name in self.snapshot.tables:
            return self.snapshot.tables[name]
        return select_pods(self) if name == USER_SELECTIONS else self._policy_tables[name]()

    def _is_disabled(self, view: catalog.View) -> bool:
        rules = [self._rule_is_enabled[s] for s in view.sources if s in self._rule_is_enabled]
        return view.layer == "rules" and bool(rules) and not any(rules)

    def _materialize(self, name: str) -> str:
        view = catalog.views()[name]
        select = _NO_FINDINGS if self._is_disabled(view) else view.sql
        with _reading(), self.connection.cursor() as cursor:
            cursor.execute(f"CREATE TABLE {name} AS\n{select}")
        self._built.add(name)
        return name


@contextmanager
def _reading() -> Iterator[None]:
    try:
        yield
    except (OSError, duckdb.IOException, duckdb.InvalidInputException) as error:
        raise InputError(f"cannot read the snapshot: {error}; export it again") from error
