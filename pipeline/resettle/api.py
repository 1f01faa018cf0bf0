"""resettle from Python: open a snapshot or a store, and get polars frames.

>>> from resettle import api
>>> cluster = api.open("snapshot")
>>> cluster.sql("FROM workloads WHERE namespace = $namespace", namespace="shop")
"""

import warnings
from collections.abc import Iterator, Mapping, Sequence
from os import PathLike, fspath
from pathlib import Path
from typing import Any, Self, get_type_hints

import polars as pl

from resettle.errors import InputError, ResettleError
from resettle.memory import collector_paused
from resettle.model.impact import Impact
from resettle.planfile.verify import verify_plan
from resettle.policy.load import load_policy
from resettle.policy.scheduler.load import load_scheduler_config
from resettle.query import cookbook
from resettle.query.reference import entries
from resettle.query.session import Session, open_session
from resettle.query.sources import Key
from resettle.simulate.run import Question, after_plan, simulate
from resettle.sql.database import Database

__all__ = ["InputError", "ResettleError", "Snapshots", "open"]

StrPath = str | PathLike[str]

_KEYS: dict[str, Any] = {"cluster": pl.String, "taken_at": pl.Datetime("us", "UTC")}


class Snapshots:
    """One snapshot or many. Every frame of a table or view starts with `cluster` and `taken_at`.

    Bad SQL and damaged files raise `InputError`. One thread at a time may use it.
    """

    def __init__(self, session: Session) -> None:
        self._session = session

    def sql(self, text: str, /, **parameters: object) -> pl.DataFrame:
        """Run DuckDB SQL, with each keyword bound to the `$name` in it."""
        return _frame(self._session, text, parameters)

    def view(self, name: str) -> pl.DataFrame:
        """All rows of a view or table."""
        return self.sql('FROM "{}"'.format(name.replace('"', '""')))

    def recipe(self, name: str, /, **parameters: object) -> pl.DataFrame:
        """Run a query of the cookbook."""
        chosen = cookbook.recipe(name)
        session = self._session.narrowed(chosen.last)
        return _frame(session, chosen.sql, chosen.parameters(session, parameters))

    @collector_paused()
    def simulate(
        self,
        *,
        lose: Sequence[str] = (),
        remove: Sequence[str] = (),
        add: Mapping[str, int] | None = None,
        scale: Mapping[str, int] | None = None,
        lose_each: str | None = None,
        peak: bool = False,
        no_new_nodes: bool = False,
        plan: StrPath | None = None,
        scheduler_config: StrPath | None = None,
    ) -> pl.DataFrame:
        """The rows of `resettle simulate`, for each cluster's latest snapshot."""
        question = Question(
            _listed(lose), _listed(remove), add or {}, scale or {}, lose_each, peak, no_new_nodes
        )
        rows = [
            (*key, *impact)
            for key, database in self._latest(plan, scheduler_config)
            for outcome in simulate(database, question)
            for impact in outcome.impacts
        ]
        return pl.DataFrame(rows, _KEYS | get_type_hints(Impact), orient="row")

    @collector_paused()
    def simulate_manifests(
        self,
        path: StrPath,
        *others: StrPath,
        namespace: str = "default",
        only_new: bool = False,
        lose: Sequence[str] = (),
        lose_each: str | None = None,
        no_new_nodes: bool = False,
        scheduler_config: StrPath | None = None,
    ) -> pl.DataFrame:
        """The findings of `resettle simulate --manifests`, for each cluster's latest snapshot."""
        from resettle.manifests.findings import COLUMNS
        from resettle.manifests.judge import judge, staleness
        from resettle.manifests.reading import read_manifests

        given = read_manifests([Path(each) for each in (path, *others)], namespace, warnings.warn)
        question = Question(_listed(lose), lose_each=lose_each, no_new_nodes=no_new_nodes)
        rows = []
        for key, database in self._latest(None, scheduler_config):
            for message in staleness(database):
                warnings.warn(message, stacklevel=2)
            verdict = judge(database, given, question, only_new=only_new)
            rows += [(*key, *finding.row) for finding in verdict.findings]
        columns = dict.fromkeys(COLUMNS, str) | {"line": int}
        return pl.DataFrame(rows, _KEYS | columns, orient="row")

    @collector_paused()
    def reserve(
        self,
        label: str,
        *,
        namespaces: Sequence[str] = (),
        namespace_selector: str | None = None,
        out: StrPath | None = None,
        scheduler_config: StrPath | None = None,
    ) -> pl.DataFrame:
        """The totals of `resettle advise --reserve`, for each cluster's latest snapshot.

        With `out`, the advice is also written there, and there must be only one cluster.
        """
        from resettle.advise.reserve.folder import write_reserve
        from resettle.advise.reserve.result import Totals, reserve_for
        from resettle.check.selection import chosen_namespaces

        latest, rows = list(self._latest(None, scheduler_config)), []
        if out is not None and len(latest) != 1:
            raise InputError("out takes the advice for one cluster; open only that, with clusters")
        for key, database in latest:
            chosen = chosen_namespaces(database, _listed(namespaces), namespace_selector)
            reserve = reserve_for(database, label, chosen)
            if out is not None:
                write_reserve(reserve, database.snapshot.info, Path(out))
            rows.append((*key, *reserve.totals))
        return pl.DataFrame(rows, _KEYS | get_type_hints(Totals), orient="row")

    def _latest(
        self, plan: StrPath | None, scheduler_config: StrPath | None
    ) -> Iterator[tuple[Key, Database]]:
        file = None if scheduler_config is None else Path(scheduler_config)
        scheduler = load_scheduler_config(file, warnings.warn)
        for key, database in self._session.latest_databases(scheduler):
            yield key, after_plan(database, verify_plan(Path(plan))) if plan else database

    def catalog(self) -> pl.DataFrame:
        """The `name`, `kind` and `summary` of every view, table and recipe."""
        rows = [(entry.name, entry.kind, entry.summary) for entry in entries().values()]
        return pl.DataFrame(rows, ["name", "kind", "summary"], orient="row")

    def close(self) -> None:
        self._session.connection.close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()


def open(
    source: StrPath,
    *others: StrPath,
    policy: StrPath | None = None,
    records: StrPath | None = None,
    clusters: Sequence[str] = (),
    last: int | None = None,
) -> Snapshots:
    """Open snapshot folders and stores. The keywords are the options of `resettle query`."""
    if last is not None and last < 1:
        raise InputError(f"last must be at least 1, not {last}")
    session = open_session(
        [fspath(each) for each in (source, *others)],
        None if policy is None else load_policy(Path(policy), warnings.warn),
        None if records is None else Path(records),
        _listed(clusters),
        last,
    )
    return Snapshots(session)


def _listed(given: Sequence[str]) -> tuple[str, ...]:
    return (given,) if isinstance(given, str) else tuple(given)


def _frame(session: Session, text: str, parameters: dict[str, object]) -> pl.DataFrame:
    with session.explaining():
        table = session.sql(text, parameters).batches().read_all()
    try:
        return pl.DataFrame(table)
    except pl.exceptions.PolarsError as error:
        raise InputError(f"polars cannot hold this result; cast the column: {error}") from error
