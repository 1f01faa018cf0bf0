"""Arrow schemas and tables from msgspec structs."""

from collections.abc import Sequence
from datetime import datetime
from functools import cache
from operator import attrgetter
from typing import Any

import msgspec
import numpy as np
import pyarrow as pa
from msgspec import inspect

_BATCH_ROWS = 2000
_SCALARS = {
    inspect.StrType: pa.string(),
    inspect.IntType: pa.int64(),
    inspect.FloatType: pa.float64(),
    inspect.BoolType: pa.bool_(),
    inspect.DateTimeType: pa.timestamp("us", "UTC"),
}


def _arrow_type(kind: inspect.Type) -> pa.DataType:
    match kind:
        case inspect.UnionType():
            (only,) = (each for each in kind.types if not isinstance(each, inspect.NoneType))
            return _arrow_type(only)
        case inspect.VarTupleType():
            return pa.list_(_arrow_type(kind.item_type))
        case inspect.DictType():
            return pa.map_(_arrow_type(kind.key_type), _arrow_type(kind.value_type))
        case inspect.StructType():
            return pa.struct([(field.name, _arrow_type(field.type)) for field in kind.fields])
    return _SCALARS[type(kind)]


@cache
def schema_of(row_type: type[msgspec.Struct]) -> pa.Schema:
    return pa.schema(_arrow_type(inspect.type_info(row_type)))


def table_of(row_type: type[msgspec.Struct], rows: Sequence[Any]) -> pa.Table:
    """Converts in batches, so that the rows never exist a second time as dictionaries."""
    schema = schema_of(row_type)
    batches = []
    for start in range(0, len(rows), _BATCH_ROWS):
        batch = rows[start : start + _BATCH_ROWS]
        columns = [_column(list(map(attrgetter(each.name), batch)), each.type) for each in schema]
        batches.append(pa.RecordBatch.from_arrays(columns, schema=schema))
    return pa.Table.from_batches(batches, schema)


def _column(values: list[object], kind: pa.DataType) -> pa.Array:
    """A list or map that many rows share, as sibling pods do, is converted once."""
    if not pa.types.is_nested(kind):
        return pa.array(values, kind)
    identities = np.fromiter(map(id, values), np.uint64, len(values))
    _, firsts, positions = np.unique(identities, return_index=True, return_inverse=True)
    distinct = [values[index] for index in firsts.tolist()]
    return pa.array(msgspec.to_builtins(distinct, builtin_types=[datetime]), kind).take(positions)
