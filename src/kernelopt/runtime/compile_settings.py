"""Dynamo's settings for whatever a call compiles.

Any call may compile. The settings are the process's and slow to change, so they change only while one does.
"""

import contextlib
import contextvars
from collections.abc import Callable, Mapping
from typing import Any

from kernelopt.runtime import torch_internals as internals

_wanted = contextvars.ContextVar[Mapping[str, Any]]("Dynamo's settings for the call in progress")
_while_compiling = contextlib.ExitStack()


def _compile_starts(_: object) -> None:
    if settings := _wanted.get(None):
        _while_compiling.enter_context(internals.dynamo_settings(**settings))


def _compile_ends(_: object) -> None:
    _while_compiling.close()


def compiling_with(compiled: Callable[..., Any], **settings: Any) -> Callable[..., Any]:
    def call(*args: Any, **kwargs: Any) -> Any:
        internals.around_compiles(_compile_starts, _compile_ends)
        token = _wanted.set(settings)
        try:
            return compiled(*args, **kwargs)
        finally:
            _wanted.reset(token)

    return call
