"""Reading and writing records.

A records folder holds files named receipt*.json, veto*.json and lift-*.json, at any depth. New ones
go to YEAR-MONTH/KIND-TIME-HASH.json. The name follows from the content, so two writers never clash
and adding a record twice changes nothing.
"""

import hashlib
import os
from collections.abc import Iterator
from datetime import UTC
from pathlib import Path

import msgspec

from resettle.errors import InputError
from resettle.files import whole_file
from resettle.records.documents import FORMAT_VERSION, Lift, Receipt, Veto

RECEIPT_FILE = "receipt.json"  # in a plan's folder
STOP_FILE = ".stop"  # gitops apply puts it in its copy of a plan, to end the run that is at work

AnyRecord = Receipt | Veto | Lift


class NewerFormatError(InputError):
    """The record is sound, for all we know, but a later resettle wrote it."""


class _Versioned(msgspec.Struct, rename="camel"):
    format_version: int


def dump_record(record: AnyRecord) -> bytes:
    return msgspec.json.format(msgspec.json.encode(record), indent=2) + b"\n"


def parse_record(content: bytes, source: object) -> AnyRecord:
    try:
        version = msgspec.json.decode(content, type=_Versioned).format_version
        if version > FORMAT_VERSION:
            raise NewerFormatError(
                f"{source}: record format {version} is newer than this resettle reads "
                f"({FORMAT_VERSION}); upgrade resettle"
            )
        record: AnyRecord = msgspec.json.decode(content, type=AnyRecord)
    except (ValueError, RecursionError) as error:
        raise InputError(f"{source}: is not a readable receipt or veto: {error}") from error
    return record


def record_path(record: AnyRecord) -> Path:
    """Where a record belongs, relative to the records folder."""
    if isinstance(record, Receipt):
        kind, time = "receipt", (record.finished_at or record.started_at).astimezone(UTC)
    elif isinstance(record, Lift):
        kind, time = "lift", record.lifted_at.astimezone(UTC)
    else:
        kind, time = "veto", record.vetoed_at.astimezone(UTC)
    digest = hashlib.sha256(dump_record(record)).hexdigest()[:12]
    return Path(f"{time:%Y-%m}", f"{kind}-{time:%Y%m%dT%H%M%SZ}-{digest}.json")


def add_record(record: AnyRecord, folder: Path) -> Path:
    file = folder / record_path(record)
    _write(record, file)
    return file


def read_records(folder: Path) -> Iterator[AnyRecord]:
    """Every record. A damaged one is an error, since it may be the veto that spares a pod."""
    if not folder.is_dir():
        cause = "is not a folder" if folder.exists() else "does not exist"
        raise InputError(f"{folder}: {cause}; an empty folder will do while there are no records")
    for parent, folders, names in os.walk(folder, onerror=_unreadable):
        folders[:] = sorted(name for name in folders if not name.startswith("."))
        for name in sorted(names):
            if name.startswith(("receipt", "veto", "lift-")) and name.endswith(".json"):
                yield _read(Path(parent, name))


def read_receipt(plan_folder: Path) -> Receipt | None:
    file = plan_folder / RECEIPT_FILE
    if not os.path.lexists(file):
        return None
    record = _read(file)
    if not isinstance(record, Receipt):
        raise InputError(f"{file}: is a veto, not a receipt")
    return record


def write_receipt(receipt: Receipt, plan_folder: Path) -> bytes:
    """Returns what was written."""
    return _write(receipt, plan_folder / RECEIPT_FILE)


def _read(file: Path) -> AnyRecord:
    if file.is_symlink() or not file.is_file():
        raise InputError(f"{file}: is not a regular file")
    try:
        return parse_record(file.read_bytes(), file)
    except OSError as error:
        raise InputError(f"{file}: cannot read: {error.strerror}") from error


def _write(record: AnyRecord, file: Path) -> bytes:
    content = dump_record(record)
    with whole_file(file) as scratch:
        scratch.write_bytes(content)
    return content


def _unreadable(error: OSError) -> None:
    raise InputError(f"{error.filename}: cannot read: {error.strerror}") from error
