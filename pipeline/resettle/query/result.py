"""The answer to a query."""

import warnings
from collections.abc import Iterator
from datetime import timedelta

import duckdb
import pyarrow as pa

from resettle.output import Row, distinct_names

_BATCH_ROWS = 10_000
_INTERVAL, _DURATION = pa.month_day_nano_interval(), pa.duration("us")


class Result:
    """It can be read once, and only until its connection runs something else."""

    def __init__(self, connection: duckdb.DuckDBPyConnection) -> None:
        self._connection = connection
        described = connection.description or []
        self.columns = distinct_names([column[0] for column in described])
        self.types = [str(column[1]) for column in described]

    def rows(self) -> Iterator[Row]:
        """Fetches the first rows at once, so that a query that fails does so before any output."""
        return self._rows_from(self._connection.fetchmany(_BATCH_ROWS))

    def _rows_from(self, batch: list[tuple[object, ...]]) -> Iterator[Row]:
        while batch:
            yield from batch
            batch = self._connection.fetchmany(_BATCH_ROWS)

    def batches(self) -> pa.RecordBatchReader:
        # DuckDB would rather have a relation, whose errors lack the position in the SQL.
        with warnings.catch_warnings():
            warnings.filterwarnings("ignore", "Arrow output on a DB-API result")
            reader: pa.RecordBatchReader = self._connection.to_arrow_reader()
        types = [_DURATION if each == _INTERVAL else each for each in reader.schema.types]
        schema = pa.schema(zip(self.columns, types, strict=True))
        batches = (pa.record_batch(list(map(_portable, each.columns)), schema) for each in reader)
        return pa.RecordBatchReader.from_batches(schema, batches)


def _portable(column: pa.Array) -> pa.Array:
    """Neither Parquet nor polars takes Arrow's intervals. As in DuckDB, a month is 30 days."""
    if column.type != _INTERVAL:
        return column
    durations = [
        each and timedelta(days=30 * each.months + each.days, microseconds=each.nanoseconds // 1000)
        for each in column.to_pylist()
    ]
    return pa.array(durations, _DURATION)
