"""resettle from Python: open a snapshot or a store, and get polars frames.

>>> from resettle import api
>>> cluster = api.open("snapshot")
>>> cluster.sql("FROM workloads WHERE namespace = $namespace", namespace="shop")
"""

import warnings
from collections.abc import Sequence
from os import PathLike, fspath
from pathlib import Path
from typing import Self

import polars as pl

from resettle.errors import InputError, ResettleError
from resettle.policy.load import load_policy
from resettle.query import cookbook
from resettle.query.reference import entries
from resettle.query.session import Session, open_session

__all__ = ["InputError", "ResettleError", "Snapshots", "open"]

StrPath = str | PathLike[str]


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
        return _frame(session, chosen.sql, chosen.parameters(parameters))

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
        [clusters] if isinstance(clusters, str) else clusters,
        last,
    )
    return Snapshots(session)


def _frame(session: Session, text: str, parameters: dict[str, object]) -> pl.DataFrame:
    with session.explaining():
        table = session.sql(text, parameters).batches().read_all()
    try:
        return pl.DataFrame(table)
    except pl.exceptions.PolarsError as error:
        raise InputError(f"polars cannot hold this result; cast the column: {error}") from error
