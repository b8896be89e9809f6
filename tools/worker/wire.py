"""What travels between a run and its workers. It is JSON, never pickle, since a worker is not trusted."""

import functools
import inspect
import socket
import struct
import typing
from collections.abc import Callable
from enum import IntEnum
from typing import Any, Literal

from pydantic import ConfigDict, TypeAdapter

from kernelopt.records.base import Record

Cause = Literal["error", "timeout", "crash", "exit", "memory", "output", "device", "protocol"]

MAX_REPLY_BYTES = 256 << 20
_HEADER = struct.Struct("!BQ")


class JobFailed(Exception):
    """A job raised, hung, crashed or broke a limit. The pool is still usable."""

    def __init__(self, cause: Cause, message: str, traceback: str = "") -> None:
        super().__init__(cause, message, traceback)
        self.cause = cause
        self.message = message
        self.traceback = traceback

    def __str__(self) -> str:
        return self.message


# A request to the zygote for a worker: the names of the modules to import first, padded with spaces.
FORK_BYTES = 2048


class Kind(IntEnum):
    READY = 1
    JOB = 2
    MARK = 3
    RESULT = 4
    OUTCOME = 5


class Start(Record):
    """What a new worker needs to know."""

    folder: str
    path: list[str]
    memory_bytes: int
    environment: dict[str, str] = {}


class Job(Record):
    module: str
    file: str | None
    name: str
    count: int
    arguments: str
    # It has run out of device memory once, and now no other job holds any.
    alone: bool = False


class Outcome(Record):
    """Ends a job. Without a cause, the result came just before."""

    cause: Cause | None = None
    message: str = ""
    traceback: str = ""
    # The class in kernelopt.errors to raise again.
    error: str | None = None
    retire: bool = False


class Vitals(Record):
    """From a worker's keeper. A cause says that the worker is gone."""

    peak_bytes: int = 0
    cause: Cause | None = None
    message: str = ""


def send(connection: socket.socket, kind: Kind, payload: bytes | Record = b"") -> None:
    data = payload.model_dump_json().encode() if isinstance(payload, Record) else payload
    connection.sendall(_HEADER.pack(kind, len(data)) + data)


class Frames:
    """Cuts a stream into frames. Raises ValueError for what is none."""

    def __init__(self) -> None:
        self._buffer = bytearray()

    def feed(self, data: bytes) -> None:
        self._buffer += data

    def take(self) -> tuple[Kind, bytes] | None:
        if len(self._buffer) < _HEADER.size:
            return None
        number, length = _HEADER.unpack_from(self._buffer)
        kind, end = Kind(number), _HEADER.size + length
        if length > MAX_REPLY_BYTES:
            raise ValueError(f"{length} bytes are over the limit of {MAX_REPLY_BYTES >> 20} MB")
        if len(self._buffer) < end:
            return None
        payload = bytes(self._buffer[_HEADER.size : end])
        del self._buffer[:end]
        return kind, payload

    def receive(self, connection: socket.socket) -> tuple[Kind, bytes] | None:
        """Waits for a frame. None when the other end has closed."""
        while (frame := self.take()) is None:
            if not (data := connection.recv(1 << 20)):
                return None
            self.feed(data)
        return frame


class Codec:
    """A job's first `count` arguments and its result, as JSON by their annotations."""

    def __init__(self, fn: Callable[..., Any], count: int) -> None:
        inspect.signature(fn).bind(*range(count))
        hints = typing.get_type_hints(fn)
        names = list(inspect.signature(fn).parameters)[:count]
        if missing := [name for name in (*names, "return") if name not in hints]:
            raise TypeError(f"the job {fn.__name__} needs an annotation for {', '.join(missing)}")
        self.arguments = _adapter(tuple(hints[name] for name in names))
        self.result = _adapter((hints["return"],))


def _adapter(types: tuple[Any, ...]) -> TypeAdapter[Any]:
    together: Any = tuple.__class_getitem__(types)
    return TypeAdapter(together, config=ConfigDict(ser_json_inf_nan="constants"))


def encode(adapter: TypeAdapter[Any], values: tuple[Any, ...]) -> bytes:
    return adapter.dump_json(adapter.validate_python(values))


codec = functools.cache(Codec)
