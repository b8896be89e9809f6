"""Sends each call of one entry to the patches that were verified for it, and counts where calls went."""

import operator
import threading
import warnings
from collections import Counter
from collections.abc import Callable, Hashable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import torch

from kernelopt.compat.dynamo import compiled_by, dynamo_settings, marked_dynamic
from kernelopt.compat.guards import is_transformed
from kernelopt.compat.modules import CHILDREN
from kernelopt.compat.tensors import tree_leaves
from kernelopt.errors import FallbackWarning, UncoveredCallError
from kernelopt.records.bundle import Call, Coverage
from kernelopt.records.patch import Patch
from kernelopt.records.sizes import lies_between, varying_dimensions
from kernelopt.records.subject import FORWARD
from kernelopt.runtime.backend import Stitched, careful_turn
from kernelopt.runtime.bundle import Bundle
from kernelopt.runtime.calls import (
    call_key,
    card_of,
    describe_call,
    entry_of,
    flatten,
    needs_gradients,
    unverified_here,
)
from kernelopt.runtime.compile.archive import unpack
from kernelopt.runtime.compile.trace import entry_point
from kernelopt.runtime.entries import target_of
from kernelopt.runtime.graph_backend import OVERLAPPED, Backend, Shared
from kernelopt.runtime.launch.head_start import HeadStart
from kernelopt.runtime.signatures import Arguments, Parameters, call_text
from kernelopt.runtime.spans import Spans

_FIRST_CALL = "this first call filled a cache of the model's, and so missed patches"
_GRADIENTS = "this call needs gradients; for inference, call under torch.no_grad()"
_TRANSFORMED = "this call is under forward-mode differentiation or torch.func"
_MOST_ROUTES = 4096
# Of the covered calls, in a warning.
_MOST_SHOWN = 4
# Then Dynamo turns to eager, as it must for a model that counts its steps. Its own limit of 8 is too few,
# because after a graph break the patched graphs count too.
_MOST_PLAIN_COMPILES = 64


class Miss(NamedTuple):
    """Why a call gets no patches. Reasons are few, and details as many as there are sizes."""

    reason: str
    detail: str = ""


@dataclass(frozen=True, slots=True)
class Route:
    stitched: Stitched
    respelled: Callable[[Any, Any], Arguments] | None
    # The tensor and dimension of each size that the compile must leave open.
    varying: Sequence[tuple[int, int]]


class Router:
    """`model` is the model itself for its `forward`, and otherwise an `Entry`."""

    def __init__(self, model: torch.nn.Module, bundle: Bundle, shared: Shared) -> None:
        self.model, self.bundle, self.shared = model, bundle, shared
        self.entry = entry_of(model)
        self.owner, method = target_of(model)
        self.parameters = Parameters(self.owner, method)
        manifest = bundle.manifest
        self.covers = [coverage for coverage in manifest.covers if coverage.entry == self.entry]
        self.between = manifest.between if manifest.between and manifest.between.entry == self.entry else None
        shared.listed.update(leaf.shape for coverage in self.covers for leaf in coverage.call.leaves)
        self.patched = self.unchanged = 0
        self.reasons: Counter[str] = Counter()
        self.stitched: dict[Call | None, Stitched] = {}
        self._routes: dict[Hashable, Route | Miss] = {}
        self._spans = Spans[Route](shared.listed)
        self._bound = {self.parameters.bound(coverage.call): coverage for coverage in self.covers}
        # Calls that change at every step would keep torch.compile compiling.
        steps = any(each.subject and self.entry in each.subject.left for each in self.covers)
        compiled = compiled_by(Backend([], shared, Stitched), entry_point(model), None)
        self._plain = model if manifest.unsound_compile or steps else compiled
        self._head_start = HeadStart(shared.lane)
        self._warned: set[str] = set()
        self._counting = threading.Lock()

    def __call__(self, args: Sequence[Any], kwargs: Mapping[str, Any]) -> Any:
        if is_transformed():
            # torch.compile can't run these at all, so `strict` has no fallback to forbid.
            self._note(Miss(_TRANSFORMED), "It runs eagerly.")
            return self.model(*args, **kwargs)
        return self._head_start.around(self._serve, args, kwargs)

    def way_in(self, twins: Mapping[int, torch.nn.Module]) -> Callable[[Any, Any], Any]:
        """What the owner's twin calls for the entry's method. `twins` is by id, and is filled later."""
        return self.__call__

    def _serve(self, args: Sequence[Any], kwargs: Mapping[str, Any]) -> Any:
        given = args, kwargs
        leaves, nesting = flatten(args, kwargs)
        if needs_gradients(self.owner, leaves):
            return self._fall_back(Miss(_GRADIENTS), args, kwargs)
        route = self._route_of(leaves, nesting)
        if isinstance(route, Miss):
            return self._fall_back(route, args, kwargs)
        if route.respelled:
            verified = route.respelled(args, kwargs)
            if len(verified[0]) != len(args) or verified[1].keys() != kwargs.keys():
                leaves = flatten(*verified)[0]
            if not self.parameters.sees_spelling():
                args, kwargs = verified
        backend = route.stitched.backend
        if backend.wary and not backend.patches:
            with self._counting:
                self.unchanged += 1
            return self.model(*args, **kwargs)
        with self.shared.lane.lock:
            before = None if backend.graphs else _attributes(self.owner)
            backend.ran, backend.refused, backend.overlapped = set(), set(), False
            if route.varying and not backend.graphs:
                tensors = [leaf for leaf in leaves if isinstance(leaf, torch.Tensor)]
                with marked_dynamic([(tensors[at], dimension) for at, dimension in route.varying]):
                    result = route.stitched.call(leaves, args, kwargs)
            else:
                result = route.stitched.call(leaves, args, kwargs)
            self._head_start.learn(route, backend.whole, *given)
            self._account(backend, before)
        return result

    def _account(self, backend: Backend, before: Sequence[Any] | None) -> None:
        met = backend.ran | backend.refused
        if len(met) >= len(backend.patches):
            if backend.ran:
                self.patched += 1
            else:
                self.unchanged += 1
            if backend.overlapped:
                self._warn(Miss(OVERLAPPED), "That graph runs eagerly.")
        elif before is not None and not _same(before, _attributes(self.owner)):
            # That is another graph than the one that was verified, and the next call will be served.
            self._count(_FIRST_CALL)
        elif backend.overlapped:
            self._object(Miss(OVERLAPPED), "That graph runs eagerly.")
        else:
            lost = [patch for patch in backend.patches if patch.id not in met]
            self._object(Miss(_missed(lost)), "It runs without them.")

    def release(self) -> None:
        """Hold the lane's lock."""
        for stitched in self.stitched.values():
            stitched.backend.release()

    def _route_of(self, leaves: Sequence[Any], nesting: str) -> Route | Miss:
        key = call_key(self.owner, leaves, nesting)
        if route := self._routes.get(key):
            return route
        with self.shared.lane.lock:
            if len(self._routes) >= _MOST_ROUTES:
                self._routes.clear()
            route = self._spans.find(key, leaves)
            if route is None:
                route = self._route(describe_call(self.model, leaves, nesting), card_of(leaves))
                if isinstance(route, Route) and route.varying:
                    self._spans.add(key, leaves, route)
            if isinstance(route, Route) and route.varying:
                route.stitched.may_compile |= _may_compile(route.stitched.backend)
            self._routes[key] = route
            return route

    def ends(self) -> list[Call]:
        """The calls between whose sizes `between` serves."""
        like = self.between and self.between.call.nesting
        return [coverage.call for coverage in self.covers if coverage.call.nesting == like]

    def _coverage(self, call: Call) -> Coverage | None:
        # Bundles of the first release know an object among the arguments by its class's name alone.
        forms = [self.parameters.bound(call, opaque) for opaque in (False, True)]
        if exact := next(filter(None, map(self._bound.get, forms)), None):
            return exact
        ends = [self.parameters.bound(end) for end in self.ends()]
        return self.between if ends and any(lies_between(form, ends) for form in forms) else None

    def _route(self, call: Call, card: torch.device | None) -> Route | Miss:
        coverage = self._coverage(call)
        if coverage is None:
            return self._uncovered(call)
        if coverage.patches and (problem := unverified_here(self.bundle, str(card or "cpu"))):
            return Miss(problem)
        name = None if coverage is self.between else coverage.call
        if name not in self.stitched:
            unpack(self.bundle)
            patches = self.bundle.serving(coverage)
            self.stitched[name] = Stitched(self.model, patches, self.shared, dynamic=False if name else None)
            self.stitched[name].backend.wary = coverage.unsound_compile
        # Counted among the tensors, since an object without any may hold more or fewer values than it did.
        tensors = [at for at, leaf in enumerate(coverage.call.leaves) if leaf.shape is not None]
        varying = [] if name else [(tensors.index(at), size) for at, size in varying_dimensions(self.ends())]
        return Route(self.stitched[name], self.parameters.respeller(call, coverage.call), varying)

    def _uncovered(self, call: Call) -> Miss:
        differences = {each.call: _differences(self.parameters, call, each.call) for each in self.covers}
        nearest = sorted(differences, key=lambda other: len(differences[other]))
        verified = [*map(call_text, nearest[:_MOST_SHOWN])]
        verified += [f"{len(nearest) - _MOST_SHOWN} more"] * (len(nearest) > _MOST_SHOWN)
        what = " and ".join(differences[nearest[0]] if nearest else ()) or "arguments"
        return Miss(
            f"this call has other {what} than were verified",
            f": the bundle covers {' and '.join(verified)}, and this call is {call_text(call)}",
        )

    def _fall_back(self, miss: Miss, args: Sequence[Any], kwargs: Mapping[str, Any]) -> Any:
        if self._plain is self.model:
            self._object(miss, "Such calls run eagerly.")
            return self.model(*args, **kwargs)
        self._object(miss, "Such calls run through plain torch.compile.")
        with careful_turn(self.shared.lane), dynamo_settings(recompile_limit=_MOST_PLAIN_COMPILES):
            return self._plain(*args, **kwargs)

    def _object(self, miss: Miss, outcome: str) -> None:
        if self.shared.strict:
            raise UncoveredCallError(
                f"{self._named(miss.reason)}{miss.detail}. "
                "Load without strict=True to run such calls without the patches."
            )
        self._note(miss, outcome)

    def _note(self, miss: Miss, outcome: str) -> None:
        self._count(miss.reason)
        self._warn(miss, outcome)

    def _count(self, reason: str) -> None:
        with self._counting:
            self.reasons[self._named(reason)] += 1

    def _warn(self, miss: Miss, outcome: str) -> None:
        if miss.reason not in self._warned:
            self._warned.add(miss.reason)
            warnings.warn(
                f"{self._named(miss.reason)}{miss.detail}. {outcome}", FallbackWarning, stacklevel=9
            )

    def _named(self, reason: str) -> str:
        return reason if self.entry == FORWARD else f"{self.entry}: {reason}"


def _may_compile(backend: Backend) -> bool:
    """At a new size. A graph that has started early is known to take it."""
    guarded = any(patch.guard.sizes or patch.kind == "dispatch" for patch in backend.patches)
    return guarded and not (backend.whole and backend.whole.is_started)


def _differences(parameters: Parameters, call: Call, verified: Call) -> list[str]:
    """In words that hold none of the call's own sizes or values."""
    found = ["modes"] * (call.training != verified.training)
    found += ["autocast settings"] * (call.autocast != verified.autocast)
    given, known = parameters.named(call), parameters.named(verified)
    # One of the two calls leaves such a parameter at its default.
    for name in sorted(given.keys() ^ known.keys()):
        found.append(f"values of `{name}`" if parameters.declares(name) else "arguments")
    for name in sorted(given.keys() & known.keys()):
        (leaves, nesting), (others, other_nesting) = flatten([given[name]], {}), flatten([known[name]], {})
        if nesting != other_nesting:
            found.append(f"contents of `{name}`")
            continue
        for leaf, other in zip(leaves, others, strict=True):
            if leaf.shape is None or other.shape is None:
                found += [f"values of `{name}`"] * (leaf != other)
            else:
                found += ["dtypes or devices"] * (leaf.kind != other.kind)
                found += ["sizes"] * (leaf.shape != other.shape)
                found += ["memory layouts"] * (leaf.shape == other.shape and leaf.order != other.order)
    return list(dict.fromkeys(found))


def _missed(patches: Sequence[Patch]) -> str:
    names = ", ".join(dict.fromkeys(patch.family for patch in patches))
    return (
        f"this call missed patches that were verified for it ({names}): the model computes something else, "
        "as after a change of an attribute or a mode"
    )


def _attributes(model: torch.nn.Module) -> list[Any]:
    held = [
        {name: each for name, each in vars(module).items() if name != CHILDREN} for module in model.modules()
    ]
    return tree_leaves(held)


def _same(these: Sequence[Any], those: Sequence[Any]) -> bool:
    return len(these) == len(those) and all(map(operator.is_, these, those))
