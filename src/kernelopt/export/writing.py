"""Writes the exported file. This loads the patches, so it runs in a worker."""

import ast
import inspect
import re
import sys
import warnings
from collections.abc import Sequence
from importlib import resources
from pathlib import Path

from torch import fx

from kernelopt.errors import InputError
from kernelopt.export.linking import Linker
from kernelopt.export.listing import Listing, Site, literal, reader, strides_for
from kernelopt.export.support import describe
from kernelopt.export.wiring import Wiring, wire
from kernelopt.records.aten import GraphIndex
from kernelopt.records.base import Record
from kernelopt.records.matching import match_patches
from kernelopt.records.patch import Patch
from kernelopt.records.sources import constants
from kernelopt.records.subject import Subject
from kernelopt.runtime.patches import GraphPatch
from kernelopt.tools.subject import build, build_class, running
from kernelopt.tools.subject.files import parse_file, with_sizes
from kernelopt.tools.subject.source import wanted_sizes

# The modules that `support.py` draws on. Only the definitions that an export uses are copied.
LIBRARY = (
    "records/base",
    "records/sources",
    "runtime/layouts",
    "runtime/overlap",
    "runtime/swapping",
    "runtime/torch_internals",
    "export/support",
)

# Up to this many nodes Inductor is quick without `call_as_is`, and the file needs no private import.
SHALLOW_GRAPH = 40

_UNPATCHED = """\
import torch

class ModelNew({model}):
    def __init__(self, *args, **kwargs):
        super().__init__(*args, **kwargs)
        self.baseline = {baseline}

    def forward(self, *args, **kwargs):
        return self.baseline(self, *args, **kwargs)
"""

_PATCHED = """\
import torch

{definitions}

{fold}

{graph}

compiled = {compiled}

# The inputs, the TF32 flags of matmuls and convolutions, and autocast, as they were verified.
VERIFIED = {verified}

{reader}

class ModelNew({model}):
    def __init__(self, *args, **kwargs):
        super().__init__(*args, **kwargs)
        self.runner = {Runner}(compiled, fold, reader, "{launch}")

    def forward(self, {signature}):
        if not {covered}([{arguments}], VERIFIED{mode}){overlap}:
            if self.training:
                # Batch norm updates its statistics without raising their versions.
                self.runner.stamp = None
            return super().forward({arguments})
        results = self.runner(self, {tensors})
        {ending}
"""


class Exported(Record):
    source: str
    # What the model's own file imports beyond torch, triton and the standard library.
    other_packages: list[str] = []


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
            wanted = {"forward": f"patch_{label}", "prepare": f"prepare_{label}"}
            linked[patch.id] = GraphPatch(patch), linker.add(_title(patch), patch.source, wanted)
        loaded, names = linked[patch.id]
        original = {inner: nodes[name] for name, inner in cut.names.items()}
        inputs = [original[node.name] for node in loaded.region.inputs]
        count = len(loaded.activations)
        sites[original[loaded.region.nodes[-1].name]] = Site(
            loaded, inputs[:count], inputs[count:], names["forward"], names.get("prepare")
        )
    return sites


def _op_definitions(sites: dict[fx.Node, Site], support: dict[str, str]) -> str:
    lines = []
    for site in sites.values():
        if site.patch.opaque:
            output = site.patch.region.output
            stride = strides_for(site.patch.output_layout, output)
            result = f"{output.shape}, {stride}, torch.{output.dtype}"
            lines.append(f'{support["define_op"]}("{site.op}", {site.forward}, {result})')
            if "call_as_is" in support:
                lines.append(f"{support['call_as_is']}(torch.ops.exported.{site.op}.default)")
    return "\n".join(dict.fromkeys(lines))


def _signature(wiring: Wiring) -> str:
    return ", ".join(
        name if each.default is inspect.Parameter.empty else f"{name}={literal(each.default)}"
        for name, each in wiring.signature.parameters.items()
    )


def _written_arguments(wiring: Wiring) -> list[int]:
    """The positions of the arguments that the graph changes in place."""
    inputs = wiring.traced.module.graph.find_nodes(op="placeholder")
    names = {wiring.from_argument.get(inputs[at]) for at in wiring.traced.changed}
    return [at for at, name in enumerate(wiring.arguments) if name in names]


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
    options = {name: value for patch in dispatch for name, value in constants(patch.source).items()}
    opaque = any(site.patch.opaque for site in sites.values())
    written = _written_arguments(wiring)
    used = {
        "strided": bool(sites),
        "as_tuple": any(site.prepare for site in sites.values()),
        "define_op": opaque,
        "call_as_is": opaque and len(wiring.traced.graph.nodes) > SHALLOW_GRAPH,
        "with_kernels": bool(kernels),
        "writes_shared_memory": bool(written),
        "covered": True,
        "Runner": True,
    }
    package = resources.files("kernelopt")
    library = "\n".join(package.joinpath(f"{name}.py").read_text(encoding="utf-8") for name in LIBRARY)
    support = linker.add("Support", library, {name: name for name in used if used[name]}, library=True)
    listing = Listing(wiring, sites, support, eager=bool(options.get("EAGER")))
    fold, folded_from = listing.fold()
    graph, tensors, weights = listing.function()
    inductor = options.get("INDUCTOR", {}) | ({"fallback_random": True} if wiring.traced.random else {})
    how = f", options={inductor}" if inductor else ""
    if kernels:
        launches = ", ".join(f'"{key}": {names["launch"]}' for key, names in kernels.items())
        how = f", backend={support['with_kernels']}({{{launches}}}, {inductor})"
    compiled = f"torch.compile(lambda *values: graph(*values), dynamic=False, fullgraph=True{how})"
    replay = "replay early" if wiring.traced.graph.pure else "replay"
    arguments = ", ".join(wiring.arguments)
    return _PATCHED.format(
        definitions=_op_definitions(sites, support),
        fold=fold,
        graph=graph if options.get("EAGER") else f"@torch.compiler.allow_in_graph\n{graph}",
        compiled="graph" if options.get("EAGER") else compiled,
        verified=literal(describe(list(wiring.arguments.values()))),
        reader=reader(weights, folded_from),
        model=model,
        launch=replay if options.get("REPLAY") else "call",
        signature=_signature(wiring),
        arguments=arguments,
        mode={None: "", True: ", self.training", False: ", not self.training"}[wiring.training],
        overlap=f" or {support['writes_shared_memory']}([{arguments}], {written})" if written else "",
        tensors=", ".join(tensors),
        ending="\n        ".join(wiring.ending),
        **support,
    )


def write_source(subject: Subject, patches: list[Patch], eager: bool) -> Exported:
    """Without patches the export is the faster baseline: eager, or default torch.compile."""
    linker = Linker()
    model = _model(linker, subject)
    if patches:
        built = build(subject)
        with running(subject):
            source = _patched(linker, model, wire(built), patches)
    else:
        # With eager's generator, a seed gives dropout the same numbers as in the original.
        compiled = f'torch.compile({model}.forward, dynamic=False, options={{"fallback_random": True}})'
        baseline = f"{model}.forward" if eager else compiled
        source = _UNPATCHED.format(model=model, baseline=baseline)
    linker.add("The optimized model", source, {"ModelNew": "ModelNew"})
    others = linker.packages - {"torch", "triton", *sys.stdlib_module_names}
    return Exported(source=linker.text(), other_packages=sorted(others))


def run_once(subject: Subject, path: str) -> list[str]:
    """What the exported file warns of on the verified call, where it should use every patch."""
    built = build(subject)
    with running(subject), warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always")
        build_class(subject, path)(*built.args, **built.kwargs)
    return [str(each.message) for each in caught if str(each.message).startswith("ModelNew")]
