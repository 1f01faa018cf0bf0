"""A DuckDB connection in which each table and view spans snapshots, and exists once it is named."""

import difflib
import re
from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from functools import cached_property
from pathlib import Path
from typing import Any, NamedTuple

import duckdb
import pyarrow as pa

from resettle.errors import InputError, ResettleError
from resettle.output import printable
from resettle.policy.model import Policy
from resettle.policy.scheduler.model import SchedulerConfig
from resettle.query.pruning import LISTING, has_star, snapshots_read
from resettle.query.result import Result
from resettle.query.sources import KEYS, Key, Part, empty_database, narrowed, open_parts
from resettle.snapshot.rows import TABLES
from resettle.sql import catalog
from resettle.sql.connection import connect
from resettle.sql.database import Database
from resettle.sql.user_rules import USER_SELECTIONS

RECEIPTS = "receipts"

_STORED_PODS = "_pods"  # as a snapshot has them, without the column `workload`
_SHOW_TABLES = re.compile(r"\s*show\s+(all\s+)?tables[\s;]*", re.IGNORECASE)
_NO_SUCH_TABLE = re.compile(r'Table with name "?(\w+)"? does not exist!(\nDid you mean .*)?')


class Records(NamedTuple):
    folder: Path
    clusters: Collection[str] = ()  # empty: all


def open_session(
    locations: Sequence[str],
    policy: Policy | None = None,
    records: Path | None = None,
    clusters: Collection[str] = (),
    last: int | None = None,
) -> "Session":
    """Over these snapshot folders and stores, or only some `clusters` and their `last` few."""
    if records and not records.is_dir():
        raise InputError(f"{records}: is not a folder of records")
    parts = narrowed(open_parts(locations), clusters, last)
    return Session(parts, policy, Records(records, clusters) if records else None)


class Session:
    """With a `policy`, every view is evaluated under it, even those that a store holds."""

    def __init__(
        self, parts: Sequence[Part], policy: Policy | None = None, records: Records | None = None
    ) -> None:
        self.parts = parts
        self.policy = policy
        self.records = records
        self.connection = connect()
        self.connection.register(LISTING, _listing([part.key for part in parts]))
        self._whole = {LISTING}  # attached for every snapshot, and for good
        self._pruned: set[str] = set()  # attached for the last statement only
        self._evaluated: dict[tuple[Key, str], pa.Table] = {}
        self._last_database: tuple[Key, Database] | None = None

    @cached_property
    def _empty(self) -> Database:
        return empty_database()

    @cached_property
    def _blank(self) -> "Session":
        return Session([])

    def narrowed(self, last: int | None) -> "Session":
        """A session over the `last` few snapshots of each cluster."""
        parts = narrowed(self.parts, (), last)
        return self if len(parts) == len(self.parts) else Session(parts, self.policy, self.records)

    def latest_databases(self, scheduler: SchedulerConfig | None) -> Iterator[tuple[Key, Database]]:
        """One for each cluster, for what SQL alone cannot tell."""
        for part in narrowed(self.parts, (), 1):
            usual = part.database(self.policy)
            yield part.key, Database(usual.snapshot, usual.policy, scheduler)

    def names(self) -> set[str]:
        return {LISTING, RECEIPTS, *self._empty.names()}

    def _is_known(self, name: str) -> bool:
        """As `name in names()`, but for most names without the cost of an empty database."""
        if (
            name in TABLES
            or name in catalog.views()
            or name in (LISTING, RECEIPTS, USER_SELECTIONS)
        ):
            return True
        return name.startswith("policy_") and name in self.names()

    def sql(self, text: str, parameters: Mapping[str, object] | None = None) -> Result:
        """The result of the last statement. Fetch it under `explaining`, before the next call."""
        with self.explaining():
            if not self.connection.extract_statements(text):
                raise InputError("there is no SQL to run")
            if _SHOW_TABLES.fullmatch(text):  # DuckDB knows only those that have been named
                names = "SELECT unnest($1) AS name ORDER BY name"
                return Result(self.connection.execute(names, [list(self.names())]))
            self._forget_pruned()
            read = snapshots_read(self.connection, text, parameters or {})
            if read is None:
                self.attach(catalog.words_in(text))
                return Result(self.connection.execute(text, parameters or None))
            self._attach_all(read)
            if "pods" in read:
                # SQL that joins pods to a view may already mean that view's column `workload`.
                # The column also has its cost. So it is added only for SQL that can use it.
                wants_all = has_star(self.connection, text)
                self._define_pods(read["pods"], has_workload=wants_all)
                try:
                    return Result(self.connection.execute(text, parameters or None))
                except duckdb.BinderException as error:
                    if "workload" not in str(error).partition("\n")[0].lower():
                        raise
                self._define_pods(read["pods"], has_workload=not wants_all)
            return Result(self.connection.execute(text, parameters or None))

    def values(self, text: str, *parameters: object) -> list[Any]:
        """A result of one column, with $1, $2 and so on bound."""
        numbered = {str(number): value for number, value in enumerate(parameters, 1)}
        with self.explaining():
            return [value for (value,) in self.sql(text, numbered).rows()]

    def attach(self, names: Iterable[str]) -> None:
        """Make these available on `connection`, for every snapshot."""
        with self.explaining():
            self._forget_pruned()
            self._attach_all(read := dict.fromkeys(names))
            if "pods" in read:
                self._define_pods(None, has_workload=True)

    def columns(self, name: str) -> list[tuple[str, str]]:
        """The name and type of each column. Reads no snapshot."""
        if self.parts:
            return self._blank.columns(name)
        if name == RECEIPTS:
            self._attach_receipts(None)
        result = self.sql(f'FROM "{name}"')
        return list(zip(result.columns, result.types, strict=True))

    @contextmanager
    def explaining(self) -> Iterator[None]:
        """Turns DuckDB's errors, which show the line and position, into ours."""
        try:
            yield
        except (duckdb.OutOfMemoryException, duckdb.InternalException) as error:
            raise ResettleError(printable(str(error), keep="\n")) from error
        except duckdb.InterruptException as error:
            raise KeyboardInterrupt from error
        except (duckdb.Error, pa.ArrowException) as error:
            message = _NO_SUCH_TABLE.sub(self._suggest, str(error))
            raise InputError(printable(message, keep="\n\t")) from error

    def _suggest(self, missing: re.Match[str]) -> str:
        if missing[1].lower() == RECEIPTS and not self.records:
            return "Receipts are read from the records folder; give it with --records."
        if self._is_known(missing[1].lower()):
            return f"The view {missing[1]} must be named in the SQL itself, and not in a string."
        hint = suggestion(missing[1].lower(), self.names())
        return f"There is no table or view named {missing[1]}; {hint}"

    def _forget_pruned(self) -> None:
        for name in self._pruned:
            self.connection.execute(f'DROP VIEW IF EXISTS temp."{name}"')
        self._pruned.clear()

    def _attach_all(self, read: Mapping[str, set[Key] | None]) -> None:
        wanted = {
            name: {part.key: part for part in self.parts if keys is None or part.key in keys}
            for name, keys in sorted(read.items())
            if name not in self._whole and self._is_known(name)
        }
        if wanted.pop(RECEIPTS, None) is not None and self.records:
            self._attach_receipts(self.records)
        for part in self.parts:  # one snapshot at a time, so that its views share their work
            for name, parts in wanted.items():
                if part.key in parts and not self._file(part, name):
                    self._evaluate(part, name)
        for name, parts in wanted.items():
            self._attach(name, list(parts.values()))
            (self._whole if len(parts) == len(self.parts) else self._pruned).add(name)

    def _define_pods(self, keys: set[Key] | None, *, has_workload: bool) -> None:
        select = f"FROM {_STORED_PODS}"
        if has_workload:
            self._attach_all({"pod_workloads": keys})
            select = f"""
                SELECT own.*, workload {select} AS own
                LEFT JOIN pod_workloads USING (cluster, taken_at, uid)
                ORDER BY cluster, taken_at, own.namespace, own.name
            """
        self.connection.execute(f"CREATE OR REPLACE TEMP VIEW pods AS {select}")

    def _attach_receipts(self, records: Records | None) -> None:
        from resettle.query.receipts import receipts_table

        self.connection.register(
            RECEIPTS, receipts_table(*records) if records else receipts_table(None)
        )
        self._whole.add(RECEIPTS)

    def _file(self, part: Part, name: str) -> str | None:
        return part.file(name) if self.policy is None or name in TABLES else None

    def _evaluate(self, part: Part, name: str) -> None:
        if (part.key, name) in self._evaluated:
            return
        if name == "pod_workloads":  # no policy bears on it, so none need be read
            self._evaluated[part.key, name] = _keyed(part.database(Policy()), name)
            return
        if self._last_database is None or self._last_database[0] != part.key:
            self._last_database = part.key, part.database(self.policy)
        self._evaluated[part.key, name] = _keyed(self._last_database[1], name)

    def _attach(self, name: str, parts: Sequence[Part]) -> None:
        files = [(part, file) for part in parts if (file := self._file(part, name))]
        pieces: list[object] = []
        if files:
            from resettle.query.datasets import datasets

            pieces += datasets(files)
        tables = [self._evaluated[p.key, name] for p in parts if not self._file(p, name)]
        if tables or not pieces:
            tables = tables or [_keyed(self._empty, name).slice(0, 0)]
            pieces.append(pa.concat_tables(tables, promote_options="permissive"))
        for number, piece in enumerate(pieces):
            self.connection.register(f"_{name}_{number}", piece)
        union = " UNION ALL BY NAME ".join(f'FROM "_{name}_{n}"' for n in range(len(pieces)))
        view = _STORED_PODS if name == "pods" else name
        self.connection.execute(f'CREATE OR REPLACE TEMP VIEW "{view}" AS {union}')


def suggestion(name: str, known: Iterable[str]) -> str:
    close = difflib.get_close_matches(name, known, n=1)
    return f"did you mean {close[0]}?" if close else "`resettle query --list` shows them all"


def _listing(keys: Sequence[Key]) -> pa.Table:
    """`keys` is in order."""
    previous, is_latest = [], []
    for index, (cluster, _) in enumerate(keys):
        previous.append(keys[index - 1][1] if index and keys[index - 1][0] == cluster else None)
        is_latest.append(index + 1 == len(keys) or keys[index + 1][0] != cluster)
    extra = [("previous_taken_at", KEYS.field("taken_at").type), ("is_latest", pa.bool_())]
    columns = [[key[0] for key in keys], [key[1] for key in keys], previous, is_latest]
    return pa.table(columns, schema=pa.schema([*KEYS, *extra]))


def _keyed(database: Database, name: str) -> pa.Table:
    """One snapshot's table or view, with the snapshot's cluster and time in front."""
    table = database.table(f"FROM {name}")
    info = database.snapshot.info
    keys = [
        pa.repeat(pa.scalar(value, field.type), len(table))
        for value, field in zip((info.cluster, info.taken_at), KEYS, strict=True)
    ]
    rest = [column for column in table.column_names if column not in KEYS.names]
    return pa.table([*keys, *table.select(rest).columns], [*KEYS.names, *rest])
