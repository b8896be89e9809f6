"""Writes the exported file. This loads the patches, so it runs in a worker."""

import ast
import inspect
import re
import sys
import warnings
from collections.abc import Iterable, Sequence
from importlib import resources
from pathlib import Path

from torch import fx

from kernelopt.errors import InputError
from kernelopt.export.connections import Wiring, arguments_of, wire
from kernelopt.export.graph_source import Listing, Site, literal, strides_for, wrapped
from kernelopt.export.linker import Linker
from kernelopt.export.outline import RUNNER
from kernelopt.export.runner import describe
from kernelopt.export.states import compiled_outlines
from kernelopt.ir.aten import GraphIndex
from kernelopt.ir.matches import match_patches
from kernelopt.records.base import Record
from kernelopt.records.patch import Patch, options_of
from kernelopt.records.subject import Subject
from kernelopt.runtime.compile.patches import GraphPatch
from kernelopt.tools.workload import Built, build, build_class, running
from kernelopt.tools.workload.sources.files import parse_file, with_sizes
from kernelopt.tools.workload.sources.source import wanted_sizes

# The modules that an export draws on. Only the definitions that an export uses are copied.
LIBRARY = (
    "records/base",
    "records/sources",
    "runtime/launch/checksum_kernel",
    "compat/dispatcher",
    "compat/graphs",
    "compat/guards",
    "compat/modules",
    "compat/streams",
    "compat/tensors",
    "runtime/compile/finite",
    "runtime/launch/fold",
    "runtime/layouts",
    "runtime/launch/overlap",
    "runtime/launch/slab",
    "runtime/results",
    "runtime/compile/kernel_swap",
    "compat/inductor",
    "export/outline",
    "export/aliases",
    "export/watch",
    "export/runner",
    "export/support",
)

# Up to this many nodes Inductor is quick without `call_as_is`, and the file needs no private import.
SHALLOW_GRAPH = 40

_EAGER = """\
class ModelNew({model}):
    def forward(self, *args, **kwargs):
        return super().forward(*args, **kwargs)
"""

_COMPILED = """\
import torch

# With eager's generator, a seed gives dropout the same numbers as in the original.
compiled = torch.compile({model}.forward, dynamic=False, options={{"fallback_random": True}})

{verified}

class ModelNew({model}):
    {runner} = None

    def __init__(self, *args, **kwargs):
        super().__init__(*args, **kwargs)
        self.{runner} = {Guard}()

    def forward(self, {signature}):
        if self.{runner}.admits(VERIFIED, self, [{arguments}]):
            return compiled(self, {arguments})
        return super().forward({arguments})
"""

_PATCHED = """\
import torch

{definitions}

{fold}

{graph}

{verified}

PROGRAM = {Program}(
    graph={compiled},
    inputs={inputs},
    weights={weights},
    fold=fold,
    sources={sources},
    replays={replays},
    pure={pure},
    state={state},
    sharing={sharing},
    checksum={checksum},
)

class ModelNew({model}):
    {runner} = None

    def __init__(self, *args, **kwargs):
        super().__init__(*args, **kwargs)
        self.{runner} = {Runner}()

    def forward(self, {signature}):
        results = self.{runner}(VERIFIED, PROGRAM, self, {named})
        if results is None:
            return super().forward({arguments})
        {ending}
"""

_VERIFIED = """\
VERIFIED = {Verified}(
    home={model}.__module__,
    call={call},
    outlines={outlines},
    writes={writes},
)"""


class Exported(Record):
    source: str
    # What the model's own file imports beyond torch, triton and the standard library.
    other_packages: list[str] = []
    # Whether it is the original model and no more.
    eager: bool = False


def _model(linker: Linker, subject: Subject) -> str:
    tree = with_sizes(parse_file(Path(subject.model)), wanted_sizes(subject))
    return linker.add("The original model", ast.unparse(tree), {"Model": "Model"})["Model"]


def _title(patch: Patch) -> str:
    return f"{patch.kind} patch by {patch.author}: {patch.description}"


def _label(number: int, patch: Patch) -> str:
    return f"{number}_{re.sub('[^a-z0-9]+', '_', patch.family.lower()).strip('_')[:30]}"


def _sites(linker: Linker, wiring: Wiring, patches: Sequence[Patch]) -> dict[fx.Node, Site]:
    nodes = {node.name: node for node in wiring.traced.module.graph.nodes}
    linked: dict[str, tuple[GraphPatch, dict[str, str]]] = {}
    sites = {}
    matches = match_patches(GraphIndex(wiring.traced.graph), patches)
    for patch, cut in sorted(matches, key=lambda match: max(nodes[name] for name in match.cut.names)):
        if patch.id not in linked:
            label = _label(len(linked) + 1, patch)
            wanted = {"forward": f"patch_{label}"} | {
                name: f"{name}_{label}" for name in ("prepare", "shared_summary")
            }
            linked[patch.id] = GraphPatch(patch), linker.add(_title(patch), patch.source, wanted)
        loaded, names = linked[patch.id]
        inputs, count = [nodes[name] for name in cut.inputs], len(loaded.activations)
        sites[nodes[cut.ends[0]]] = Site(
            loaded,
            cut,
            inputs[:count],
            inputs[count:],
            names["forward"],
            names.get("prepare"),
            names.get("shared_summary"),
        )
    return sites


def _op_definitions(sites: dict[fx.Node, Site], support: dict[str, str]) -> str:
    lines = []
    for site in sites.values():
        if site.patch.opaque:
            outputs = ", ".join(
                f"({spec.shape}, {strides_for(site.patch.output_layout, spec)}, torch.{spec.dtype})"
                for spec in site.patch.outputs
            )
            given = f'"{site.op}", {site.forward}, [{outputs}], {site.patch.written}'
            lines.append(f"{support['define_op']}({given})")
            if "call_as_is" in support:
                lines.append(f"{support['call_as_is']}(torch.ops.exported.{site.op}.default)")
    return "\n".join(dict.fromkeys(lines))


def _signature(signature: inspect.Signature) -> str:
    return ", ".join(
        name if each.default is inspect.Parameter.empty else f"{name}={literal(each.default)}"
        for name, each in signature.parameters.items()
    )


def _names(names: Sequence[str]) -> str:
    return f"[\n{wrapped(map(repr, names), 8)}\n    ]" if names else "[]"


def link_support(linker: Linker, names: Iterable[str]) -> dict[str, str]:
    package = resources.files("kernelopt")
    library = "\n".join(package.joinpath(f"{name}.py").read_text(encoding="utf-8") for name in LIBRARY)
    return linker.add("Support", library, {name: name for name in names}, library=True)


def _patched(linker: Linker, model: str, wiring: Wiring, patches: Sequence[Patch]) -> str:
    sites = _sites(linker, wiring, patches)
    kernels = {
        patch.fingerprint: linker.add(_title(patch), patch.source, {"launch": f"launch_{_label(at, patch)}"})
        for at, patch in enumerate((patch for patch in patches if patch.kind == "kernel"), 1)
    }
    dispatch = [patch for patch in patches if patch.kind == "dispatch"]
    if any(patch.fingerprint != wiring.traced.graph.fingerprint for patch in dispatch) or (
        not sites and any(patch.kind == "graph" for patch in patches)
    ):
        raise InputError(
            "The bundle's patches don't fit the model's file any more. Run the optimization again."
        )
    options = options_of(dispatch)
    opaque = any(site.patch.opaque for site in sites.values())
    folds = [site for site in sites.values() if site.prepare]
    used = {
        "strided": bool(sites),
        "as_tuple": bool(folds),
        "listed": any(not site.patch.opaque for site in sites.values()),
        "define_op": opaque,
        "call_as_is": opaque and len(wiring.traced.graph.nodes) > SHALLOW_GRAPH,
        "with_kernels": bool(kernels),
        "weight_checksum": any(spec.device == "cuda" for site in folds for spec in site.patch.region.specs),
    }
    support = link_support(linker, ["Verified", "Program", "Runner", *(name for name in used if used[name])])
    listing = Listing(wiring, sites, support, eager=options.eager)
    fold, folded_from = listing.fold()
    graph, tensors, weights = listing.function()
    inductor = options.inductor | ({"fallback_random": True} if wiring.traced.random else {})
    how = f", options={inductor}" if inductor else ""
    if kernels:
        launches = ", ".join(f'"{key}": {names["launch"]}' for key, names in kernels.items())
        how = f", backend={support['with_kernels']}({{{launches}}}, {inductor})"
    compiled = f"torch.compile(lambda *values: graph(*values), dynamic=False, fullgraph=True{how})"
    call = literal(describe(list(wiring.arguments.values())))
    placeholders = wiring.traced.module.graph.find_nodes(op="placeholder")
    changed = [placeholders[at] for at in wiring.traced.changed]
    return _PATCHED.format(
        definitions=_op_definitions(sites, support),
        fold=fold,
        graph=graph if options.eager else f"@torch.compiler.allow_in_graph\n{graph}",
        verified=_VERIFIED.format(
            model=model, call=call, outlines=wiring.outlines, writes=bool(wiring.traced.changed), **support
        ),
        compiled="graph" if options.eager else compiled,
        inputs=tensors,
        weights=_names(weights),
        sources=_names(folded_from),
        replays=options.replay,
        pure=wiring.traced.graph.pure,
        state=[at for at, node in enumerate(wiring.from_argument) if node in changed],
        sharing=wiring.sharing,
        checksum=support.get("weight_checksum"),
        model=model,
        runner=RUNNER,
        signature=_signature(wiring.signature),
        named=f"{{{', '.join(f'{name!r}: {name}' for name in wiring.arguments)}}}",
        arguments=", ".join(wiring.arguments),
        ending="\n        ".join(wiring.ending),
        **support,
    )


def _compiled(linker: Linker, model: str, built: Built) -> str | None:
    """Default torch.compile, behind a guard, since Dynamo has none on hooks or overlap. None where only eager
    is safe."""
    try:
        arguments = arguments_of(built)
    except InputError:
        return None
    if not (outlines := compiled_outlines(built)):
        return None
    support = link_support(linker, ["Verified", "Guard"])
    call = literal(describe(list(arguments.values())))
    return _COMPILED.format(
        verified=_VERIFIED.format(model=model, call=call, outlines=outlines, writes=True, **support),
        model=model,
        runner=RUNNER,
        signature=_signature(inspect.signature(built.model.forward)),
        arguments=", ".join(arguments),
        **support,
    )


def write_source(subject: Subject, patches: list[Patch], eager: bool) -> Exported:
    """Without patches the export is the faster baseline: eager, or default torch.compile."""
    linker = Linker()
    model, source = _model(linker, subject), None
    if patches or not eager:
        built = build(subject)
        with running(subject):
            source = (
                _patched(linker, model, wire(built), patches) if patches else _compiled(linker, model, built)
            )
    linker.add("The optimized model", source or _EAGER.format(model=model), {"ModelNew": "ModelNew"})
    others = linker.packages - {"torch", "triton", *sys.stdlib_module_names}
    return Exported(source=linker.text(), other_packages=sorted(others), eager=source is None)


def run_once(subject: Subject, path: str) -> list[str]:
    """What the exported file warns of on the verified call, where it should use every patch."""
    built = build(subject)
    with running(subject), warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always")
        build_class(subject, path)(*built.args, **built.kwargs)
    return [str(each.message) for each in caught if str(each.message).startswith("ModelNew")]
