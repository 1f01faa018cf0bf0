"""Running each piece of SQL once for each input.

On a tiny cluster DuckDB takes ten times as long to plan a view as to run it, and most views read
the same rows as they did in an earlier test. So a test process keeps every table in one database,
and remembers each result by its SQL and by the contents of what that reads.
"""

import hashlib
import json
import pickle
import re
import threading
from collections import defaultdict
from functools import cache
from pathlib import Path

import duckdb

from resettle.sql import catalog
from resettle.sql.connection import connect
from resettle.sql.database import Database

# The optimizers that drop what a query does not read. None of them looks at the rows.
_PRUNERS = (
    *("expression_rewriter", "filter_pushdown", "empty_result_pullup"),
    *("unused_columns", "cte_inlining"),
)
_LOCK = threading.RLock()
_MOST_TABLES = 4000  # about 600 MiB
_words_in = cache(lambda text: sorted(catalog.words_in(text)))


def use(kind):
    """From now on, `Database(...)` makes one of this class."""
    if len(_shelf().tables) > _MOST_TABLES:
        _shelf.cache_clear()
    Database.__new__ = lambda *_, **__: object.__new__(kind)


class Remembering(Database):
    def __init__(self, *arguments, **options):
        self._shelf = _shelf()
        super().__init__(*arguments, **options)
        self._names, self._tables = self.names(), {}

    def _connect(self):
        return self._shelf.connection.cursor()

    def need(self, *names):
        with _LOCK:
            self._sources(names)

    def sql(self, text, parameters=None):
        with _LOCK:
            self._shelf.show(self._sources(_words_in(text)))
            return self.connection.execute(text, parameters)

    def table(self, text, *parameters):
        return self._answer(_as_arrow, text, parameters)

    def _fetch(self, text, parameters):
        return pickle.loads(self._answer(_as_pickle, text, parameters))

    def _answer(self, run, text, parameters):
        with _LOCK, self.connection.cursor() as cursor:
            sources = self._sources(_words_in(text))
            try:
                read = sources if parameters else self._shelf.read(text, sources)
                if (key := (run, text, pickle.dumps(parameters), read)) not in self._shelf.results:
                    self._shelf.show(sources)
                    self._shelf.results[key] = run(cursor, text, parameters)
            except duckdb.CatalogException:  # it reads a temporary table, which no cursor sees
                return run(self.connection, text, parameters)
            return self._shelf.results[key]

    def _sources(self, names):
        known = [name for name in names if name in self._names]
        for name in known:
            if name not in self._tables:
                view = catalog.views().get(name)
                self._tables[name] = self._built_view(view) if view else self._loaded(name)
        return tuple(self._tables[name] for name in known)

    def _built_view(self, view):
        sources = self._sources(() if self._is_disabled(view) else view.sources)
        if (key := (view.name, self._shelf.read(view.sql, sources))) not in self._shelf.results:
            self._shelf.show(sources)
            self._shelf.results[key] = self._shelf.add(view.name, self._materialize)
        return self._shelf.results[key]

    def _loaded(self, name):
        source = self._source(name)
        if (key := (name, _digest(source))) not in self._shelf.results:
            self._shelf.results[key] = self._shelf.add(name, self._relation(source).create)
        return self._shelf.results[key]


class _Table:
    def __init__(self, name, types, rows, number):
        self.name, self.alias = name, f"shelved_{number}"
        self.is_empty = not len(rows)
        self.outline = name, *rows.column_names, types, self.is_empty
        self._rows = rows
        self.part = cache(self._part)

    def _part(self, words):
        """Stands for the contents of the columns among `words`."""
        columns = [name for name in self._rows.column_names if name.lower() in words]
        return len(self._rows), _digest(self._rows.select(columns))


class _Shelf:
    """Every table so far. Of those with one name, one is shown, and the others have an alias."""

    def __init__(self):
        self.connection = connect().execute("SET threads = 1")
        self.tables, self.results, self._shown, self._columns = {}, {}, {}, {}
        optimizers = self.connection.execute("FROM duckdb_optimizers()").fetchall()
        self._not_pruners = ",".join(name for (name,) in optimizers if name not in _PRUNERS)

    def add(self, name, create):
        self._hide(name)
        create(name)
        made = self.connection.table(name)
        types, rows = str(made.types), made.to_arrow_table()
        if (key := (name, types, _digest(rows))) not in self.tables:
            self.tables[key] = _Table(name, types, rows, len(self.tables))
        else:
            self.connection.execute(f"DROP TABLE {self.tables[key].alias}")
        self._shown[name] = self.tables[key]
        return self.tables[key]

    def show(self, tables):
        for table in tables:
            if self._shown.get(table.name) is not table:
                self._hide(table.name)
                self.connection.execute(f"ALTER TABLE {table.alias} RENAME TO {table.name}")
                self._shown[table.name] = table

    def _hide(self, name):
        if table := self._shown.pop(name, None):
            self.connection.execute(f"ALTER TABLE {name} RENAME TO {table.alias}")

    def read(self, text, sources):
        """Stands for all that the result of `text` depends on."""
        words = self._columns_read(text, sources) if sources else {}
        return tuple((t.outline, t.name in words and t.part(words[t.name])) for t in sources)

    def _columns_read(self, text, sources):
        """By table, the words in the scans that are left once the empty sources are pruned."""
        if (key := (text, *(each.outline for each in sources))) not in self._columns:
            self.show(sources)
            empty = (each.name for each in sources if each.is_empty)
            stated = [f"{name} AS NOT MATERIALIZED (FROM {name} WHERE false)" for name in empty]
            steps = self._plan(f"WITH {', '.join(stated)} FROM ({text}\n)" if stated else text)
            found = defaultdict(frozenset)
            for step in steps:
                steps += step["children"]
                if table := step["extra_info"].get("Table"):
                    words = re.findall(r"\w+", str(step["extra_info"]).lower())
                    found[re.findall(r"\w+", table)[-1]] |= frozenset(words)
            assert found.keys() <= {each.name for each in sources}, "a source would not be built"
            self._columns[key] = dict(found)
        return self._columns[key]

    def _plan(self, text):
        run = self.connection.execute
        run(f"SET disabled_optimizers = '{self._not_pruners}'")
        try:
            return json.loads(run(f"EXPLAIN (FORMAT json) {text}").fetchall()[0][1])
        finally:
            run("RESET disabled_optimizers")


_shelf = cache(_Shelf)


def _as_arrow(connection, text, parameters):
    return connection.sql(text, params=parameters or None).to_arrow_table()


def _as_pickle(connection, text, parameters):
    """So that no caller can change what is remembered."""
    return pickle.dumps(connection.execute(text, parameters).fetchall())


def _digest(table):
    if isinstance(table, Path):
        return hashlib.sha256(table.read_bytes()).digest()
    parts = (part.serialize() for part in (table.schema, *table.to_batches()))
    return hashlib.sha256(b"".join(parts)).digest()
