"""A run's checkpoints, in SQLite."""

import sqlite3
from collections.abc import Iterator
from contextlib import closing, contextmanager
from pathlib import Path

from langgraph.checkpoint.serde.jsonplus import JsonPlusSerializer
from langgraph.checkpoint.sqlite import SqliteSaver

from kernelopt.errors import InputError
from kernelopt.records.base import Record

FILE = "checkpoints.sqlite"
_TABLES = ("writes", "checkpoints")


@contextmanager
def checkpoints(folder: Path) -> Iterator[SqliteSaver]:
    serializer = JsonPlusSerializer(
        allowed_msgpack_modules=[(kind.__module__, kind.__name__) for kind in _kinds(Record)]
    )
    with closing(sqlite3.connect(folder / FILE, check_same_thread=False)) as database:
        saver = SqliteSaver(database, serde=serializer)
        try:
            saver.setup()
            # Gates that were cut short start again: the folder or the machine may have changed.
            for table in _TABLES:
                database.execute(f"DELETE FROM {table} WHERE checkpoint_ns != ''")
            database.commit()
        except sqlite3.DatabaseError as error:
            raise InputError(
                f"{folder / FILE} is damaged ({error}). Copy the run folder again, or start a new run."
            ) from None
        yield saver
        _keep_latest(database)


def _kinds(kind: type[Record]) -> Iterator[type[Record]]:
    for subclass in kind.__subclasses__():
        yield subclass
        yield from _kinds(subclass)


def _keep_latest(database: sqlite3.Connection) -> None:
    """Each checkpoint holds the whole state, and only the last is resumed."""
    latest = "SELECT max(checkpoint_id) FROM checkpoints WHERE checkpoint_ns = ''"
    for table in _TABLES:
        database.execute(f"DELETE FROM {table} WHERE checkpoint_id < ({latest})")
    database.commit()
    database.execute("VACUUM")
