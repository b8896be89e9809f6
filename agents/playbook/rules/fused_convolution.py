"""A network's convolutions, channels last, each one kernel with its batch norm, residual and activation."""

from functools import partial

from kernelopt.agents.playbook.emit.convolution_patches import Site, with_cudnn
from kernelopt.agents.playbook.emit.dense_block import DENSE_BLOCK, write_dense_block
from kernelopt.agents.playbook.emit.excitation import EXCITATION, write_excitation
from kernelopt.agents.playbook.emit.group_norm import GROUP_NORM, write_group_norm
from kernelopt.agents.playbook.emit.proposal import spec_of
from kernelopt.agents.playbook.emit.upsampling import UPSAMPLED, write_upsampled
from kernelopt.agents.playbook.match.layers import LAYER, Layer, layers_of, layout_of
from kernelopt.agents.playbook.match.pattern import Maybe, Op, Outside
from kernelopt.agents.playbook.match.pointwise import epilogue_after
from kernelopt.agents.playbook.match.products import product
from kernelopt.agents.playbook.match.terms import VECTOR, WEIGHT, last_first
from kernelopt.agents.playbook.rule import ANY_SIZE, Match, Offer, Offers, Rule
from kernelopt.agents.playbook.tiles.convolution import (
    classifier_tiles,
    has_tensor_cores,
    persistent_tiles_for,
    variants,
)
from kernelopt.ir.aten import INPUT, GraphIndex, Node

FAMILY = "fused-convolution"
APPROACH = "Run each convolution channels last, as one kernel with its batch norm, residual and activation"


def _in_a_network(match: Match) -> bool:
    return match.on_gpu and len(layers_of(match)) > 1


def _takes_shortcut(match: Match) -> bool:
    """One GEMM can run over the depths of both layers. The persistent kernel is faster even without that."""
    layer, other = match.layer, match.shortcut
    plain = layer.groups == 1 and not layer.transposed and layer.rows < 2**31
    plain = plain and not (max(layer.taps) > 1 and persistent_tiles_for(layer, match.machine))
    ours, theirs = spec_of(layer.node), spec_of(other.node)
    alike = (theirs.shape, theirs.dtype) == (ours.shape, ours.dtype)
    return plain and alike and other.is_pointwise and other != layer and has_tensor_cores(layer, match)


def _main_branch_first(index: GraphIndex, node: Node) -> tuple[bool, int, int]:
    """Where two branches meet, the first layer visited takes the sum, and the other may be its shortcut."""
    layer = Layer(node, *(index.nodes[node.args[name]["ref"]] for name in ("input", "weight")))
    return layer.is_pointwise, max(layer.setting("stride")), last_first(index, node)


def _site(match: Match) -> Site:
    # The ends of the chain keep the caller's layout, which costs a kernel less than a copy does.
    first = match.layer.x.op == INPUT and not match.captures.get("shortcut")
    returned = layout_of(spec_of(match.end)) if match.end.name in match.index.graph.outputs else None
    return Site(match, "recorded" if first else "channels_last", returned or "channels_last")


def _is_small(match: Match) -> bool:
    """A linear layer on a few pooled rows. It is bound by latency, and spares cuBLAS's 32 MB of workspace."""
    (rows, depth), fixed = spec_of(match.a).shape, spec_of(match.matrix)
    small = rows <= 64 and depth % 8 == 0 and fixed.dtype == "float32" and fixed.stride == (depth, 1)
    return small and match.machine.has_tensor_cores and _in_a_network(match)


def _classifier(match: Match) -> Offers:
    (rows, depth), columns = spec_of(match.a).shape, spec_of(match.end).shape[1]
    matrix, shift = match.name(match.matrix), match.name(match.bias)
    description = f"linear layer ({depth} to {columns}) on pooled features: one float32 kernel"
    offer = partial(Offer, description, head='LAYOUT = "contiguous"', guard=ANY_SIZE)
    if rows <= 2:
        yield offer(f"return matrix_vector(x0, {matrix}, {shift})", ["matrix_vector"], prepared={})
        return
    call = """geometry = Geometry(taps=(1,), stride=(1,), padding=(0,), dilation=(1,), groups=1)
given = (x0[:, :, None], weight, terms, geometry, Tile(**CONFIG), counters)
return convolution(*given, is_packed=False, full_float32=True)[:, :, 0]"""
    prepared = {"weight": matrix, "terms": f"affine({shift})", "counters": f"tickets({matrix})"}
    configs = classifier_tiles(rows, columns, depth, match.machine)
    yield offer(call, ["convolution", "affine"], configs=configs, prepared=prepared)


_LAYER, _AFTER = LAYER["layer"].when(_in_a_network), epilogue_after(1, host=True, samples=True)["after0"]
_SHORTCUT = Op("add", alpha=1, other=LAYER["shortcut"].when(_takes_shortcut)).either_order()
_POOLED = Outside(Op("view", self=Op("mean.dim").shared()).shared())
_CLASSIFIER = product(_POOLED, Op("t", self=WEIGHT["matrix"]).shared(), VECTOR).when(lambda match: match.bias)
_rule = partial(Rule, FAMILY, APPROACH, only="replacing")
RULES = [
    _rule(DENSE_BLOCK, write_dense_block, _in_a_network, last_first),
    _rule(EXCITATION, write_excitation, _in_a_network),
    _rule(UPSAMPLED, write_upsampled, _in_a_network),
    _rule(_LAYER >> Maybe(_SHORTCUT) >> _AFTER, lambda m: variants(_site(m)), order=_main_branch_first),
    _rule(_LAYER >> _AFTER, lambda m: with_cudnn(_site(m)), order=_main_branch_first, only="keeping"),
    _rule(GROUP_NORM, write_group_norm, _in_a_network, only=None),
    _rule(_CLASSIFIER, _classifier, _is_small),
]
