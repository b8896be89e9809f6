"""`kernelopt.load`: a stand-in for the user's model, which runs the bundle's patches where they hold."""

from collections import Counter
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Any, TypeVar

from torch import nn

from kernelopt.compat.dynamo import allow_compiles_in_threads
from kernelopt.compat.modules import uncompiled
from kernelopt.errors import BundleError, InputError
from kernelopt.records.stats import Stats
from kernelopt.records.subject import FORWARD
from kernelopt.runtime.bundle import Bundle, read_bundle
from kernelopt.runtime.calls import entry_of, identity
from kernelopt.runtime.entries import Entry, parts_of, root_of, target_of, with_parts
from kernelopt.runtime.generation.state import GENERATE, bucket_of
from kernelopt.runtime.graph_backend import Shared
from kernelopt.runtime.router import Router
from kernelopt.runtime.twins import BEHIND, Serve, twin_of

Model = TypeVar("Model")


def load(model: Model, path: str | Path, *, strict: bool = False) -> Model:
    """The model with a bundle's patches. Loading runs the bundle's code.

    The result shares its weights, attributes and mode with `model`, whose own calls stay as they were.
    A call that the bundle was not verified for runs without the patches and warns once for each reason, or
    raises when `strict` is set.
    """
    _require_modules(model)
    return load_bundle(model, read_bundle(path), strict)


def _require_modules(model: Any) -> None:
    if not isinstance(model, nn.Module) and not parts_of(model):
        raise InputError(
            "load takes the torch.nn.Module or the pipeline first and the bundle second, "
            f"not a {type(model).__name__}"
        )


def load_bundle(model: Model, bundle: Bundle, strict: bool = False) -> Model:
    allow_compiles_in_threads()
    plain = unloaded(model)
    root = root_of(plain)
    made_for, given = bundle.manifest.model, identity(root)
    if made_for.structure != given.structure:
        raise BundleError(
            f"the bundle {bundle.path} was made for another model: its {made_for.name} has other layers or "
            f"sizes than this {given.name}. Load it with that model, or optimize this one."
        )
    shared = Shared(strict=strict)
    routers = [_router(callee, bundle, shared) for callee in _callees(root, bundle)]
    twins: dict[int, nn.Module] = {}
    parts = set() if root is plain else set(map(id, root.children()))

    def again(module: nn.Module, within: list[Router]) -> tuple[Any, ...]:
        if id(module) not in parts:
            return (load_bundle, bundle, strict) if module is root else ()
        paths = {id(each): path for path, each in module.named_modules()}
        places = {each.entry: f"{paths[id(each.owner)]}.{target_of(each.model)[1]}" for each in within}
        return _load_part, bundle, strict, places

    _add_twins(root, routers, twins, again)
    loaded: Model = with_parts(plain, lambda part: twins.get(id(part), part))
    return loaded


def _load_part(part: nn.Module, bundle: Bundle, strict: bool, places: Mapping[str, str]) -> nn.Module:
    """For a copy of one of a pipeline's modules. `places` has each entry's name within it."""
    shared, routers = Shared(strict=strict), []
    for entry, place in places.items():
        routers.append(_router(_entry(part, place, entry, bundle), bundle, shared))
    twins: dict[int, nn.Module] = {}
    _add_twins(part, routers, twins, lambda each, _: (_load_part, bundle, strict, places) * (each is part))
    return twins[id(part)]


def _is_step(entry: str, bundle: Bundle) -> bool:
    calls = (coverage.call for coverage in bundle.manifest.covers if coverage.entry == entry)
    return entry.endswith(GENERATE) and any(map(bucket_of, calls))


def _entry(root: nn.Module, place: str, entry: str, bundle: Bundle) -> Entry:
    kind = Entry
    if _is_step(entry, bundle):
        # Here and below, since it imports transformers.
        from kernelopt.runtime.generation.step import Step

        kind = Step
    callee = kind(root, place, bundle.manifest.model)
    callee.entry = entry
    return callee


def _router(callee: nn.Module, bundle: Bundle, shared: Shared) -> Router:
    if not _is_step(entry_of(callee), bundle):
        return Router(callee, bundle, shared)
    from kernelopt.runtime.generation.server import Server

    return Server(callee, bundle, shared)


def _callees(root: nn.Module, bundle: Bundle) -> list[nn.Module]:
    """A model for each of the bundle's entries."""
    if isinstance(root, Entry):
        return [root]
    entries = dict.fromkeys(coverage.entry for coverage in bundle.manifest.covers) or [FORWARD]
    callees = [root if entry == FORWARD else _entry(root, entry, entry, bundle) for entry in entries]
    for owner, method in map(target_of, callees):
        if not callable(getattr(type(owner), method, None)):
            raise BundleError(
                f"the bundle {bundle.path} serves `{method}`, and this {type(owner).__name__} has no such "
                "method. Load it with the model that it was made for, or optimize this one."
            )
    return callees


def _add_twins(
    module: nn.Module,
    routers: list[Router],
    twins: dict[int, nn.Module],
    again: Callable[[nn.Module, list[Router]], tuple[Any, ...]],
) -> None:
    """For each module that has an entry, or a submodule with one."""
    # A worker loads an `Entry`, and calls it like a model.
    entered: dict[str, Serve] = {FORWARD: routers[0].__call__} if isinstance(module, Entry) else {}
    if entered or all(router.owner is module for router in routers):
        within = routers
    else:
        inner = set(map(id, module.modules()))
        within = [router for router in routers if id(router.owner) in inner]
        for child in module.children() if within else ():
            if id(child) not in twins:
                _add_twins(child, within, twins, again)
    if not within:
        return

    def refresh(self: Any) -> None:
        """Free the folded weights and the CUDA graphs. The next call builds them again."""
        with within[0].shared.lane.lock:
            for router in within:
                router.release()

    own = [each for each in within if each.owner is module]
    routes = entered or {target_of(each.model)[1]: each.way_in(twins) for each in own}
    members = {BEHIND: (module, within)} | ({} if hasattr(module, "refresh") else {"refresh": refresh})
    twins[id(module)] = twin_of(module, routes, twins, members, again(module, within))


def unloaded(model: Any) -> Any:
    """The model behind what `load` or torch.compile returned, or the model itself."""
    return with_parts(model, lambda part: _behind(uncompiled(part))[0])


def _behind(module: nn.Module) -> tuple[nn.Module, list[Router]]:
    plain, routers = getattr(type(module), BEHIND, (module, []))
    return (plain, routers) if vars(module) is vars(plain) else (module, [])


def routers_of(loaded: Any) -> list[Router]:
    """Of all the loaded modules in a model or a pipeline."""
    parts = [loaded] if isinstance(loaded, nn.Module) else parts_of(loaded).values()
    routers = [router for part in parts for module in part.modules() for router in _behind(module)[1]]
    if not routers:
        raise InputError(
            f"This {type(loaded).__name__} has no bundle. Pass what kernelopt.load returned, not the model "
            "that it was given."
        )
    return list(dict.fromkeys(routers))


def applied(loaded: Any) -> set[str]:
    """The ids of the patches that the calls so far have run."""
    return {key for router in routers_of(loaded) for each in router.stitched.values() for key in each.applied}


def stats(loaded: Any) -> Stats:
    """How many calls on what `load` returned got their patches, and why the others did not."""
    routers = routers_of(loaded)
    reasons = sum((Counter(dict(router.reasons)) for router in routers), Counter[str]())
    return Stats(
        patched=sum(router.patched for router in routers),
        unchanged=sum(router.unchanged for router in routers),
        fallback=reasons.total(),
        reasons=dict(reasons.most_common()),
    )
