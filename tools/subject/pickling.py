"""Pickles code that a worker can't import: a notebook's classes, custom ops and Triton kernels."""

import functools
import importlib
import inspect
import linecache
import sys
import sysconfig
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from importlib.machinery import PathFinder
from pathlib import Path
from types import ModuleType, SimpleNamespace
from typing import Any

import cloudpickle
import torch
from torch.nn.utils import parametrize

from kernelopt.runtime.torch_internals import OPDEFS, CustomOpDef, OpOverload, OpOverloadPacket

# torch holds its custom ops weakly.
_rebuilt: list[CustomOpDef] = []


def own_file(module_name: str) -> Path | None:
    """The module's file, unless it has none or is an installed package's."""
    file = getattr(sys.modules.get(module_name), "__file__", None)
    if not isinstance(file, str) or Path(file).is_relative_to(sysconfig.get_path("stdlib")):
        return None
    return None if {"site-packages", "dist-packages"} & set(Path(file).parts) else Path(file)


def _importable(module_name: str) -> bool:
    """False for `__main__`, and for a file that was loaded by its path."""
    if module_name == "__main__" or module_name not in sys.modules:
        return False
    top = module_name.partition(".")[0]
    finders: list[Any] = [PathFinder, *(each for each in sys.meta_path if "editable" in repr(each).lower())]
    return own_file(module_name) is None or any(finder.find_spec(top, None) for finder in finders)


def own_custom_ops() -> dict[CustomOpDef, str]:
    """Each with its module. A model may call them through torch.ops, so that nothing in it leads to them."""
    homes = {op: str(getattr(op._init_fn, "__module__", None)) for op in list(OPDEFS.values())}
    return {op: home for op, home in homes.items() if own_file(home) or not _importable(home)}


def _imported_op(module_name: str, name: str) -> CustomOpDef:
    importlib.import_module(module_name)
    return OPDEFS[name]


def _rebuilt_op(
    name: str, schema: str, function: Any, tags: list[str], kernels: dict[str | None, Any], fake: Any
) -> CustomOpDef:
    # Defining it again would take the op away from a model that was built before.
    if name not in OPDEFS:
        namespace, _, leaf = name.partition("::")
        op = CustomOpDef(namespace, leaf, schema, function, [getattr(torch.Tag, tag) for tag in tags])
        for device, kernel in kernels.items():
            op.register_kernel(device, kernel)
        if fake:
            op.register_fake(fake)
        _rebuilt.append(op)
    return OPDEFS[name]


def _reduced_op(op: CustomOpDef) -> tuple[Any, ...]:
    home = op._init_fn.__module__
    if _importable(home) and "<locals>" not in op._init_fn.__qualname__:
        return _imported_op, (home, op._qualname)
    kernels = {
        device: inspect.getclosurevars(inspect.unwrap(wrapper)).nonlocals["fn"]
        for device, wrapper in op._backend_fns.items()
    }
    tags = [tag.name for tag in op._tags]
    return _rebuilt_op, (op._qualname, op._schema, op._init_fn, tags, kernels, op._abstract_fn)


def _rebuilt_kernel(function: Callable[..., None], lines: list[str], fixed: Any) -> Any:
    import triton

    # Triton reads a kernel's text, and a notebook's cells are in no file.
    file = function.__code__.co_filename
    linecache.cache[file] = (sum(map(len, lines)), None, lines, file)
    return triton.jit(function, do_not_specialize=fixed)


def _found(name: str) -> Any:
    return functools.reduce(getattr, name.split(".")[1:], torch)


def _parametrized(base: type, names: list[str]) -> Any:
    """An empty module of the class that torch makes for each parametrized one, and refuses to pickle."""

    def computed(name: str) -> property:
        return property(lambda module: module.parametrizations[name]())

    return object.__new__(
        type(f"Parametrized{base.__name__}", (base,), {name: computed(name) for name in names})
    )


class _Pickler(cloudpickle.Pickler):
    def reducer_override(self, obj: Any) -> Any:
        if isinstance(obj, CustomOpDef):
            return _reduced_op(obj)
        if isinstance(obj, torch.nn.Module) and parametrize.is_parametrized(obj):
            base: Any = parametrize.type_before_parametrizations(obj)
            names = [name for name, _ in obj.get_submodule("parametrizations").named_children()]
            return _parametrized, (base, names), base.__getstate__(obj)
        if type(obj).__name__ == "JITFunction":
            return _rebuilt_kernel, (
                obj.fn,
                linecache.getlines(obj.fn.__code__.co_filename),
                obj.do_not_specialize,
            )
        if isinstance(obj, OpOverload | OpOverloadPacket):
            return _found, (f"torch.ops.{obj}",)
        # torch.ops and torch.backends.cudnn are modules of classes of their own, which cloudpickle refuses.
        if isinstance(obj, ModuleType) and type(obj) is not ModuleType and obj.__name__.startswith("torch."):
            return _found, (obj.__name__,)
        return super().reducer_override(obj)


@contextmanager
def _by_value(modules: list[ModuleType]) -> Iterator[None]:
    added = [each for each in modules if each.__name__ not in cloudpickle.list_registry_pickle_by_value()]
    for module in added:
        cloudpickle.register_pickle_by_value(module)
    try:
        yield
    finally:
        for module in added:
            cloudpickle.unregister_pickle_by_value(module)


def save(value: Any, module_names: set[str], path: Path) -> None:
    """`module_names` are where the value's classes come from."""
    loose = [sys.modules[name] for name in module_names if name in sys.modules and not _importable(name)]
    with _by_value(loose):
        torch.save(value, path, pickle_module=SimpleNamespace(__name__="cloudpickle", Pickler=_Pickler))
