"""Compiles each graph that Dynamo hands over, with the patches that match it."""

import functools
import weakref
from collections.abc import Callable, Hashable, Sequence
from dataclasses import dataclass, field
from types import CodeType, ModuleType
from typing import Any

import torch
from torch import fx

from kernelopt.compat.dispatcher import without_autocast
from kernelopt.compat.graphs import fakes, forward_of, is_whole_call, would_merge
from kernelopt.compat.guards import (
    drop_idle_hook_guards,
    enforce_hook_guards,
    guard_unguarded_state,
)
from kernelopt.compat.inductor import OnCompiled, inductor_compile
from kernelopt.errors import PatchError, UncoveredCallError
from kernelopt.ir.aten import GraphIndex
from kernelopt.ir.matches import Match, match_patches
from kernelopt.records.patch import PLAYBOOK, SYMBOLIC, Options, Patch, options_of
from kernelopt.runtime.calls import card_of
from kernelopt.runtime.compile.cache import cached_compile
from kernelopt.runtime.compile.kernel_swap import swap_kernels
from kernelopt.runtime.compile.origins import Origins, origins_of
from kernelopt.runtime.compile.precompile import precompile
from kernelopt.runtime.compile.rewrite import rewrite
from kernelopt.runtime.compile.trace import Traced, weights_of
from kernelopt.runtime.compile.trace_cache import cached_trace
from kernelopt.runtime.compile.unplanned import in_lane, plans
from kernelopt.runtime.launch.aliases import Aliases
from kernelopt.runtime.launch.direct import directly
from kernelopt.runtime.launch.head_start import Starter
from kernelopt.runtime.launch.launcher import Launcher
from kernelopt.runtime.launch.overlap import overlap_check, writes_shared_memory
from kernelopt.runtime.launch.replay import Lane
from kernelopt.runtime.launch.sized import SizedLauncher, can_replay_sizes
from kernelopt.runtime.tokens.body import CompiledBody

OVERLAPPED = "a graph wrote to a storage in which two of its inputs overlap"
_WOULD_OVERLAP = (
    "this call would write to a storage in which two inputs overlap, so it would stay eager. "
    "Pass separate tensors, or load without strict=True."
)


@dataclass
class Shared:
    """What the graphs of one compiled model have in common."""

    lane: Lane = field(default_factory=Lane)
    # Whether a call that would stay wholly eager raises instead.
    strict: bool = False
    # The shapes of the tensors in the calls that have graphs of their own.
    listed: set[Any] = field(default_factory=set)


class Backend:
    """Graph patches go in before Inductor, kernel patches into its output, dispatch patches around it."""

    def __init__(
        self, patches: Sequence[Patch], shared: Shared | None, stitch: Callable[..., CompiledBody]
    ) -> None:
        """`stitch` takes the arguments of `Stitched`, and compiles the body of a packed graph."""
        self.patches, self._stitch = list(patches), stitch
        self.shared = shared or Shared()
        # Set where Inductor was found wrong. Then only a graph that has a dispatch patch may reach it.
        self.wary = False
        # The ids of the patches in all graphs so far, and in those that ran since `ran` was last emptied.
        self.applied: set[str] = set()
        self.ran: set[str] = set()
        # Likewise of those that their guards kept out of a graph that ran.
        self.refused: set[str] = set()
        self.sources: list[str] = []
        # For each source, if it is set to a list before the first call. Only reports need them.
        self.origins: list[Origins] | None = None
        self.modules: list[ModuleType] = []
        self.graphs = 0
        self.unmatched = 0
        # Set when a graph runs eagerly, because its inputs share memory that it writes.
        self.overlapped = False
        # Set when one graph is all that `entry` does. Of several with symbolic sizes, the last that ran.
        self.whole: Starter | None = None
        # Whether some graph gets a CUDA graph for each of its sizes.
        self.replays_sizes = False
        # The function that `Stitched` compiles. A backend that is named to torch.compile has none.
        self.entry: CodeType | None = None
        # While this is a list, it gets the code, inputs and results of each graph that is a whole call.
        self.runs: list[tuple[Callable[..., Any], Sequence[Any], Sequence[Any]]] | None = None
        self._launchers: weakref.WeakSet[Starter] = weakref.WeakSet()
        # The bodies of packed graphs, by their code. A batch of one has its own graph, and the same body.
        self.bodies: dict[Hashable, CompiledBody] = {}

    def release(self) -> None:
        for launcher in self._launchers:
            launcher.release()
        for body in self.bodies.values():
            body.backend.release()

    def __call__(self, module: fx.GraphModule, inputs: Sequence[Any]) -> Callable[..., Any]:
        tracked = any(isinstance(value, torch.Tensor) and value.requires_grad for value in inputs)
        training = tracked and torch.is_grad_enabled()
        patches = [] if training else self.patches
        applied: set[str] = set()
        refused: set[str] = set()

        def on_compiled(source: str, live: ModuleType) -> None:
            self.sources.append(source)
            self.modules.append(live)
            applied.update(swap_kernels(source, live, patches))

        guard_unguarded_state(module, inputs)
        aliases, traced = Aliases(module), cached_trace(module, inputs)
        # Without a trace, any argument may be written.
        changed = traced.changed if traced else sorted({*range(len(inputs))} - {*weights_of(module)})
        plain = self._eagerly(module, inputs)
        # After a graph break, another graph may hold the patches, and the call is then served.
        whole = self._is_whole(module)
        refuses = self.shared.strict and bool(patches) and whole

        def overlapping(*values: Any) -> Any:
            if refuses:
                raise UncoveredCallError(_WOULD_OVERLAP)
            self.overlapped = True
            return plain(*values)

        if writes_shared_memory(inputs, changed) or (traced and would_merge(inputs, changed)):
            if refuses:
                raise UncoveredCallError(_WOULD_OVERLAP)
            # Not through Inductor either: its caches take no note of shared memory.
            run, self.overlapped = overlapping, True
        else:
            if self.wary and (training or not traced):
                compiled = plain
            elif training:
                compiled = inductor_compile(module, inputs, on_compiled, _options_for(traced))
            elif traced:
                compiled = self._compile(module, inputs, traced, on_compiled, applied, refused)
            else:
                compiled = cached_compile(module, inputs, on_compiled, {})
            overlaps = overlap_check(inputs, changed) if changed else None

            def run(*values: Any) -> Any:
                if overlaps and overlaps(values):
                    return overlapping(*values)
                results = compiled(*values)
                self.ran |= applied
                self.refused |= refused
                if results is None:
                    return plain(*values)
                results = aliases.restored(results, values)
                if self.runs is not None and whole:
                    self.runs.append((compiled, values, results))
                return results

        enforce_hook_guards()
        self._note(module, inputs)
        self.applied |= applied
        self.graphs += 1
        self.unmatched += not applied
        return run

    def _note(self, *graph: Any) -> None:
        """The origins of the sources that have none yet."""
        if self.origins is not None:
            self.origins += [origins_of(*graph)] * (len(self.sources) - len(self.origins))

    def _is_whole(self, module: fx.GraphModule) -> bool:
        return self.entry is not None and is_whole_call(module, self.entry)

    def _eagerly(self, module: fx.GraphModule, example: Sequence[Any]) -> Callable[..., Any]:
        """The graph as it was written, in turn with the patched calls on other streams."""
        forward, lane = forward_of(module), self.shared.lane
        card = card_of(example)

        def run(*inputs: Any) -> Any:
            with lane.lock:
                if card and not torch.cuda.is_current_stream_capturing():
                    lane.follow(card)
                return forward(*inputs)

        return run

    def _compile(
        self,
        module: fx.GraphModule,
        inputs: Sequence[Any],
        traced: Traced,
        on_compiled: OnCompiled,
        applied: set[str],
        refused: set[str],
    ) -> Callable[..., Any]:
        whole = self._is_whole(module)
        fingerprint = SYMBOLIC if traced.symbolic else traced.graph.fingerprint
        dispatch = [
            patch for patch in self.patches if patch.kind == "dispatch" and patch.fingerprint == fingerprint
        ]
        options = Options(eager=True) if self.wary and not dispatch else options_of(dispatch)
        # Freezing would compile the weights in.
        inductor = options.inductor | _options_for(traced)
        inductor.pop("freezing", None)
        if options.replay and not traced.symbolic:
            _check_replayable(inputs)
        parts = None
        if options.pack:
            # Here, since defining its op imports Inductor.
            from kernelopt.runtime.tokens.packed import Packed, split_of

            parts = split_of(module, inputs, traced)
        if not (parts or traced.symbolic):
            dispatch = [patch for patch in dispatch if not patch.options.pack or patch.options.replay]
        replay = options.replay and (not traced.symbolic or (not parts and can_replay_sizes(traced, inputs)))

        def admits(match: Match) -> bool:
            holds = traced.admits(match.patch.guard, match.cut)
            refused.update([] if holds else [match.patch.id])
            return holds

        matches = match_patches(
            GraphIndex(traced.graph), self.patches, admits=admits if traced.symbolic else None
        )
        applied.update(patch.id for patch in [*dispatch, *(match.patch for match in matches)])
        rewritten, compiled = None, None
        attends = traced.symbolic and any(map(plans, traced.module.graph.nodes))
        if matches or (attends and self.patches):
            with without_autocast():
                if not traced.symbolic and card_of(inputs):
                    precompile(list({match.patch.id: match.patch for match in matches}.values()))
                rewritten = rewrite(traced, matches, inputs)
                values = fakes([*(inputs[at] for at in rewritten.kept), *rewritten.first.tensors])
                weights = [new for new, at in enumerate(rewritten.kept) if at in traced.weights]
                weights += range(len(rewritten.kept), len(values))
                if not options.eager:
                    compile_graph = inductor_compile if traced.symbolic else cached_compile
                    compiled = compile_graph(rewritten.module, values, on_compiled, inductor, weights)
                    self._note(module, inputs, rewritten)
                    if rewritten.bare and not (traced.symbolic or options.replay):
                        compiled = directly(rewritten.module, values, compiled)
        elif not options.eager:
            compiled = cached_compile(module, inputs, on_compiled, inductor)
        compiled = compiled or forward_of(rewritten.module if rewritten else module)
        if rewritten and attends:
            compiled = in_lane(self.shared.lane, compiled)
        launcher: Starter | None = None
        if rewritten or replay:
            kind = SizedLauncher if replay and traced.symbolic else Launcher
            self.replays_sizes |= kind is SizedLauncher
            compiled = launcher = kind(compiled, traced, rewritten, inputs, replay, self.shared.lane, whole)
            self._launchers.add(launcher)
        if parts:
            body = self._body(parts.body.module, options)
            compiled = launcher = Packed(
                parts, body, compiled, traced, inputs, options, self.shared.lane, self.shared.listed
            )
            self._launchers.add(launcher)
        if not (launcher and whole):
            return compiled
        self.whole = launcher
        drop_idle_hook_guards(module)
        return functools.partial(self._as_whole, launcher) if traced.symbolic else launcher

    def _as_whole(self, launcher: Starter, *inputs: Any) -> Any:
        self.whole = launcher
        return launcher(*inputs)

    def _body(self, module: fx.GraphModule, options: Options) -> CompiledBody:
        """Only the playbook's patches are known to be right at sizes that no gate has tried."""
        key = module.code, *map(id, module.buffers())
        if key not in self.bodies:
            source = Options(replay=True, eager=options.eager, inductor=options.inductor).source
            launch = Patch(kind="dispatch", fingerprint=SYMBOLIC, source=source, description="", family="")
            own = [patch for patch in self.patches if patch.kind == "graph" and patch.author == PLAYBOOK]
            self.bodies[key] = self._stitch(
                forward_of(module), [*own, launch], Shared(self.shared.lane), None
            )
        return self.bodies[key]


def _options_for(traced: Traced | None) -> dict[str, Any]:
    """Eager's own generator, so that a seed gives the numbers that the gates compare against."""
    return {"fallback_random": True} if traced and traced.random else {}


def _check_replayable(inputs: Sequence[Any]) -> None:
    if not all(value.is_cuda for value in inputs if isinstance(value, torch.Tensor)):
        raise PatchError("REPLAY needs every input of the graph on the GPU")
