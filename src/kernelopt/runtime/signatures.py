"""Calls bound to a method's signature, so that keywords, their order and defaults don't matter."""

import dis
import inspect
import re
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass
from types import MethodType
from typing import Any

from torch import nn

from kernelopt.compat.modules import has_forward_hooks
from kernelopt.records.bundle import Call, Leaf
from kernelopt.records.subject import FORWARD
from kernelopt.runtime.calls import PLAIN, flatten, leaf_of

Arguments = tuple[Sequence[Any], Mapping[str, Any]]
# Their decorators keep the meaning of the signature that they show. Anyone else's may read `args` itself.
_FAITHFUL = ("torch", "transformers", "diffusers")
_VALUE = re.compile(r"\*|\[|\w*\{")
_KEY = re.compile(r"(.*?):(?=\*|\[|\w*\{)", re.S)


@dataclass
class Held:
    """An object among a recorded call's arguments."""

    kind: str
    attributes: dict[str, Any]


def arguments_of(call: Call) -> tuple[list[Any], dict[str, Any]]:
    """The call's arguments in their nesting, with a `Leaf` for each value."""
    if not call.nesting:
        return list(call.leaves), {}
    leaves = iter(call.leaves)
    with suppress(ValueError, IndexError, StopIteration):
        args, end = _parsed(call.nesting, 0, leaves)
        kwargs, end = _parsed(call.nesting, end, leaves)
        if end == len(call.nesting) and isinstance(kwargs, dict):
            return args, kwargs
    # A dictionary's key looks like nesting. Such a call equals only those that are spelled the same.
    return [], {call.nesting: list(call.leaves)}


def _parsed(text: str, at: int, leaves: Iterator[Leaf]) -> tuple[Any, int]:
    start = _VALUE.match(text, at)
    if start is None:
        raise ValueError(f"{text} is no nesting")
    opening, at = start[0], start.end()
    if opening == "*":
        return next(leaves), at
    items: dict[Any, Any] = {}
    while text[at] not in "]}":
        at += bool(items)
        key = None if opening == "[" else _KEY.match(text, at)
        items[key[1] if key else len(items)], at = _parsed(text, key.end() if key else at, leaves)
    if opening == "[":
        return list(items.values()), at + 1
    return items if opening == "{" else Held(opening[:-1], items), at + 1


def call_text(call: Call) -> str:
    """For a message, with the arguments as Python spells them."""
    args, kwargs = arguments_of(call)
    given = ", ".join([*map(_text, args), *(f"{key}={_text(value)}" for key, value in kwargs.items())])
    autocast = f" under {call.autocast} autocast" if call.autocast else ""
    return f"({given:.400}) in {'training' if call.training else 'eval'} mode{autocast}"


def _text(value: Any) -> str:
    if isinstance(value, Held):
        return value.kind + _text(value.attributes)
    if isinstance(value, dict):
        return "{" + ", ".join(f"{key}: {_text(item)}" for key, item in value.items()) + "}"
    return f"[{', '.join(map(_text, value))}]" if isinstance(value, list) else str(value)


def _compared(value: Any, opaque: bool) -> Any:
    """An object is told from others by its attributes only if it holds a tensor."""
    if isinstance(value, Held):
        inner = _compared(value.attributes, opaque)
        if opaque:
            return Leaf(kind=value.kind)
        if all(leaf.shape is None for leaf in flatten([inner], {})[0]):
            return Leaf(kind=f"{value.kind} without tensors")
        return {value.kind: inner}
    if isinstance(value, dict):
        return {key: _compared(item, opaque) for key, item in value.items()}
    return [_compared(item, opaque) for item in value] if isinstance(value, list) else value


def _described(default: Any) -> Any:
    """None for a default that a description can't tell from other values."""
    if isinstance(default, tuple):
        return [_described(item) for item in default]
    return leaf_of(default) if isinstance(default, PLAIN) else None


def _is_default(value: Any, default: Any) -> bool:
    """By type too. A description doesn't tell a list from a tuple, and they index differently."""
    if value is default or type(value) is not type(default):
        return value is default
    if isinstance(default, tuple):
        return len(value) == len(default) and all(map(_is_default, value, default))
    return isinstance(default, PLAIN) and repr(value) == repr(default)


class Parameters:
    """Those of one method of one module."""

    def __init__(self, owner: nn.Module, method: str) -> None:
        self._owner, self._method = owner, method
        # As `Entry` calls it.
        bound = owner.forward if method == FORWARD else MethodType(getattr(type(owner), method), owner)
        try:
            self._signature = inspect.signature(bound)
        except ValueError:
            # TorchScript's methods have none.
            self._signature = inspect.signature(lambda *args, **kwargs: None)
        layers: list[Any] = []
        function = inspect.unwrap(bound, stop=layers.append)
        if method == FORWARD and type(owner).__call__ is not nn.Module.__call__:
            layers.append(type(owner).__call__)
        self._faithful = all(map(_is_faithful, layers))
        kinds = {each.kind: name for name, each in self._signature.parameters.items()}
        self._rest = kinds.get(inspect.Parameter.VAR_KEYWORD)
        self._any_order = not self._rest or _is_faithful(function) or _only_looks_up(function, self._rest)

    def named(self, call: Call, opaque: bool = False) -> dict[str, Any]:
        """Each argument that differs from its default. With `opaque`, an object is only its class's name."""
        args, kwargs = _compared(list(arguments_of(call)), opaque)
        try:
            given = self._signature.bind(*args, **kwargs).arguments
        except TypeError:
            return {f"#{at}": value for at, value in enumerate(args)} | dict(kwargs)
        parameters, rest = self._signature.parameters, given.pop(self._rest or "", {})
        named = {key: value for key, value in given.items() if value != _described(parameters[key].default)}
        # A positional-only parameter and one of the further keywords may have the same name.
        return named | {f"**{key}" if key in parameters else key: value for key, value in rest.items()}

    def declares(self, name: str) -> bool:
        return name in self._signature.parameters

    def bound(self, call: Call, opaque: bool = False) -> Call:
        """Equal for all spellings of a call."""
        leaves, nesting = flatten((), self.named(call, opaque))
        return call.model_copy(update={"nesting": nesting, "leaves": tuple(leaves)})

    def respeller(self, given: Call, verified: Call) -> Callable[[Any, Any], Arguments] | None:
        """What turns the given call's arguments into the verified call's form. None if they have it."""
        (own_args, own_kwargs), (args, kwargs) = arguments_of(given), arguments_of(verified)
        if len(own_args) == len(args) and own_kwargs.keys() == kwargs.keys() and len(kwargs) < 2:
            return None
        parameters = self._signature.parameters
        slots = [
            each
            for each in parameters.values()
            if each.kind in (each.POSITIONAL_ONLY, each.POSITIONAL_OR_KEYWORD)
        ]
        names = [*(each.name if each.kind != each.POSITIONAL_ONLY else at for at, each in enumerate(slots))]
        names += range(len(names), max(len(args), len(own_args)))
        defaults: dict[str | int, Any] = {name: each.default for name, each in parameters.items()}
        defaults |= {at: each.default for at, each in enumerate(slots)}
        positional, keywords = names[: len(args)], list(kwargs)
        further = [] if self._any_order else [key for key in keywords if key not in parameters]
        declared = [key for key in keywords if key not in further]
        dropped = {*names[: len(own_args)], *own_kwargs} - {*positional, *keywords}

        def respelled(args: Sequence[Any], kwargs: Mapping[str, Any]) -> Arguments:
            values: dict[Any, Any] = {**defaults, **dict(zip(names, args, strict=False)), **kwargs}
            for name in dropped:
                if not _is_default(values[name], defaults[name]):
                    return args, kwargs
            keys = [*declared, *(key for key in kwargs if key in further)] if further else declared
            return [values[name] for name in positional], {key: values[key] for key in keys}

        return respelled

    def sees_spelling(self) -> bool:
        """Whether a hook or a wrapper may act on how the arguments are passed."""
        return not self._faithful or (self._method == FORWARD and has_forward_hooks(self._owner))


def _is_faithful(function: Any) -> bool:
    return getattr(function, "__globals__", {}).get("__name__", "").partition(".")[0] in _FAITHFUL


def _only_looks_up(function: Any, name: str) -> bool:
    """Whether the function can't tell the order of the keywords in its variable `name`."""
    if not hasattr(function, "__code__"):
        return False
    steps = list(dis.get_instructions(function))
    return all(
        after.argval in ("get", "pop")
        or after.opname == "CONTAINS_OP"
        or (after.opname == "LOAD_CONST" and last.opname in ("BINARY_SUBSCR", "BINARY_OP"))
        for step, after, last in zip(steps, steps[1:], [*steps[2:], steps[-1]], strict=False)
        if name in (step.argval if isinstance(step.argval, tuple) else (step.argval,))
    )
