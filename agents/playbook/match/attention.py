"""Attention of many queries as the rules see it: one fused op, or two products around a softmax.

Both patterns capture `attention`, `queries`, `keys` and `values`, and what `MASK` does.
"""

from collections.abc import Sequence

from kernelopt.agents.playbook.emit.proposal import spec_of
from kernelopt.agents.playbook.match.match import Match, Search
from kernelopt.agents.playbook.match.pattern import Group, Many, Maybe, Op, Pattern, Sized, Through
from kernelopt.agents.playbook.match.terms import ANY, gives, gpu_activation, read_by
from kernelopt.ir.aten import INPUT, Node
from kernelopt.ir.masks import FUSED, HIDES, is_given, sources_of
from kernelopt.ir.ops import SKIP_NAN, kind_of, name_of

# What each gives for a row whose keys are all -inf.
SOFTMAX = {"aten._softmax.default": "nan", "aten._safe_softmax.default": "0"}


def _hides(value: object) -> bool:
    return value == {"float": "-inf"} or (isinstance(value, float) and value <= HIDES)


def hides_nan(search: Search) -> bool:
    """Whether the model could make a number of a NaN from attention, as a comparison or `argmax` does.

    Under a mask, torch spreads the NaN of a hidden key. A kernel that skips that key would change the number.
    """
    attended = False
    for graph in search.brief.capture.graphs:
        # After a graph break, any input may come from attention.
        reached = {node.name for node in graph.nodes if attended and node.op == INPUT and _is_float(node)}
        for node in graph.nodes:
            attends = kind_of(node.op) == "attention" or name_of(node.op) == "bmm"
            if (node.value and node.value.weight) or (not attends and reached.isdisjoint(node.operands)):
                continue
            if name_of(node.op) in SKIP_NAN or (node.value and not _is_float(node)):
                return True
            reached.add(node.name)
            attended = True
    return False


def _is_float(node: Node) -> bool:
    return bool(node.value and node.value.dtype.startswith(("float", "bfloat", "complex")))


def _undoes_padding(match: Match) -> bool:
    pad, cut = match.index.nodes[match.end.operands[0]], match.end.args
    same = spec_of(match.end).shape == read_by(match, pad).shape
    return same and not any(pad.args["pad"][::2]) and not cut["start"] and cut["step"] == 1


class _Unbuilt(Pattern):
    """A causal or windowed mask made from positions alone, so that its traced value is its only one."""

    def match(self, so_far: Match, node: Node, place: str) -> Match | None:
        shape = so_far.index.graph.masks.get(node.name)
        if not (shape and shape.band and spec_of(node).weight):
            return None
        if shape.band != (None, None) and so_far.search.once(hides_nan):
            return None
        sources = sources_of(so_far.index, node)
        return None if any(map(is_given, sources)) else so_far.holding(sources, node, node)


# Torch turns a mask of truth values into one of numbers for each call, and may align and expand that.
_TRUTHS = Op(
    "where.self",
    condition=ANY["mask"],
    self=Op("scalar_tensor", s=0).shared(),
    other=Op("scalar_tensor", s=_hides).shared()["hiding"],
)
_SOURCE = _TRUTHS | ANY["mask"].when(gives(lambda spec: "float" in spec.dtype))
_ALIGNED = Op("slice", self=Op("constant_pad_nd", self=_SOURCE)).when(_undoes_padding) | _SOURCE
PLAIN_MASK = Maybe(ANY)["mask"]
# `bias` is what attention adds. It comes from `mask`, with `hiding` for a false value, or is `unbuilt`.
MASK = Maybe(Sized(_Unbuilt()["unbuilt"] | Op("expand", self=_ALIGNED) | _ALIGNED) | _SOURCE)["bias"]


def _repeats_heads(match: Match) -> bool:
    stored, seen, apart = (
        spec_of(match.stored).shape,
        spec_of(match.end).shape,
        read_by(match, match.end).shape,
    )
    if (len(stored), len(apart)) != (4, 5):
        return False
    return (*apart[:2], *apart[3:]) == stored and seen == (apart[0], apart[1] * apart[2], *apart[3:])


def _repeated(heads: Pattern) -> Pattern:
    apart = Op("expand", self=Op("unsqueeze", self=heads, dim=(2, -3)))
    return Op("view", self=Op("clone", self=apart) | apart).when(_repeats_heads)


def _widened(heads: Pattern) -> Pattern:
    return Op("_to_copy", self=heads, dtype={"torch": "float32"})


def _grouped(heads: Pattern, widens: bool = False) -> Pattern:
    """Keys or values, perhaps repeated for each head of a group. It captures them as they were before."""
    stored = heads["stored"]
    ways = _repeated(stored) | stored
    ways = _repeated(_widened(stored)) | _widened(ways) | ways if widens else ways
    return Group(ways, lambda own: own.stored)


def fused_attention(
    mask: Pattern, heads: Pattern, ops: Sequence[str] = FUSED, groups: bool = False
) -> Pattern:
    shared = _grouped(heads) if groups else heads
    given = {"query": heads["queries"], "key": shared["keys"], "value": shared["values"]}
    return Op(*ops, dropout_p=0, **given, attn_bias=mask, attn_mask=mask)["attention"]


def keeps_matrices(match: Match, node: Node) -> bool:
    """Whether the node leaves each matrix, and the order of the matrices, as they are."""
    if name_of(node.op) not in ("view", "expand", "clone"):
        return False
    before, after = read_by(match, node), spec_of(node)
    return (before.numel, before.shape[-2:]) == (after.numel, after.shape[-2:])


def swap(*dims: int) -> Pattern:
    return Op("transpose.int").where(lambda node: _swaps(node, dims))


def _swaps(node: Node, dims: Sequence[int]) -> bool:
    return len(spec_of(node).shape) == 4 and {node.args["dim0"] % 4, node.args["dim1"] % 4} == set(dims)


def _is_factor(value: object) -> bool:
    return isinstance(value, int | float) and value > 0


def _scaled(**arguments: Pattern) -> Pattern:
    return Op("mul.Scalar", "mul.Tensor", "div.Scalar", "div.Tensor", other=_is_factor, **arguments)


_SAME = Op("expand", "clone", "view").when(
    lambda match: read_by(match, match.end).shape == spec_of(match.end).shape
)
_CAST = Maybe(Op("_to_copy"))


def _regrouped(**arguments: Pattern) -> Pattern:
    return Op("view", **arguments).when(lambda match: keeps_matrices(match, match.end))


def _is_one_attention(match: Match) -> bool:
    """Every step has the batch and the heads of the queries, and their type or float32."""
    first, second = match.attention, match.second
    steps = [match.index.nodes[name] for node in (first, second) for name in node.operands]
    specs = [*(read_by(match, node) for node in steps), spec_of(match.scores), spec_of(match.weighted)]
    casts = [node for node in match.nodes if name_of(node.op) == "_to_copy" and not spec_of(node).weight]
    dtype = spec_of(match.end).dtype
    kinds = {(spec.dtype, spec.device) for node in casts for spec in (spec_of(node), read_by(match, node))}
    alike = len({spec.shape[:-2] for spec in specs}) == 1 and len(specs[0].shape) == 4
    # In `x @ softmax(...)`, the weights stand where the values should.
    return alike and not match.holds(match.values) and kinds <= {(dtype, "cuda"), ("float32", "cuda")}


def written_attention(heads: Pattern, groups: bool = False) -> Pattern:
    """As torch's math backend writes it, which takes every mask that is expanded along the keys."""
    queries = _widened(heads["queries"]) | heads["queries"]
    keys, values = (
        _grouped(heads, widens=True)[name] if groups else _widened(heads[name]) | heads[name]
        for name in ("keys", "values")
    )
    columns = Op("transpose.int", self=keys).where(lambda node: _swaps(node, (2, 3)))
    left, right = (Through(_SAME, _scaled(self=each) | each) for each in (queries, columns))
    return (
        Op("bmm", self=_regrouped(self=left), mat2=_regrouped(self=right))["attention"]
        >> _regrouped()["scores"]
        >> Maybe(_scaled())
        >> Maybe(Op("add", other=MASK, alpha=1))
        >> _CAST
        >> Op(*SOFTMAX, dim=(-1, 3))["softmax"]
        >> _CAST
        >> Many(_SAME)
        >> _regrouped()
        >> Op("bmm", mat2=_regrouped(self=Through(_SAME, values)))["second"]
        >> _regrouped()["weighted"]
        >> _CAST
        # Each token's heads are put side by side.
        >> Maybe(Many(_SAME) >> swap(1, 2))["joined"]
    ).when(lambda match: gpu_activation()(spec_of(match.end)) and _is_one_attention(match))
