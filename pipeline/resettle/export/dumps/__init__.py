"""Reading what kubectl wrote, in the forms in which people save it."""

from resettle.export.dumps.reader import read_dumps

__all__ = ["read_dumps"]
