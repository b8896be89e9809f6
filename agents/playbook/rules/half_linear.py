"""16-bit linear layers with the pointwise nodes after them, where launches or extra passes cost the most."""

from kernelopt.agents.playbook.emit.epilogue import Epilogue
from kernelopt.agents.playbook.emit.expressions import expression
from kernelopt.agents.playbook.emit.proposal import Config, as_tuple, spec_of
from kernelopt.agents.playbook.match.gates import GATE
from kernelopt.agents.playbook.match.pattern import Op
from kernelopt.agents.playbook.match.products import ENDING, MIN_WORK, linear
from kernelopt.agents.playbook.match.terms import ANY, VECTOR, VIEW, gives, gpu_activation, last_first
from kernelopt.agents.playbook.rule import ANY_SIZE, Match, Offer, Offers, Rule
from kernelopt.agents.playbook.tiles.gemm import is_small, linear_tiles, persistent_tiles
from kernelopt.ir.aten import INPUT, GraphIndex, Node
from kernelopt.ir.ops import name_of

FAMILY = "half-linear"
APPROACH = (
    "Fuse each 16-bit linear layer with its activation or residual, and overlap the launches of small ones"
)

# With fewer, most of a tile is empty, and cuBLAS already runs at the speed of reading the weights.
_MIN_ROWS = 33
_WIDEST_NORM = 8192
# GELU's tanh form, as one op and written out.
_TANH_GELU = (
    "(gelu_tanh(x))",
    "((x * 0.5) * ((tanh(((x + ((x * x * x) * 0.044715)) * 0.7978845608028654))) + 1.0))",
)


_PRODUCT = linear().when(gives(gpu_activation("float16", "bfloat16")))
_LINEAR = _PRODUCT >> ENDING["ending"]
_NORM = Op(
    "native_layer_norm",
    input=ANY["x"],
    normalized_shape=lambda shape: len(shape) == 1 and shape[0] <= _WIDEST_NORM,
    weight=VECTOR["weight"],
    bias=VECTOR["bias"],
)["norm"]


def _feeds_vendor(index: GraphIndex, node: Node) -> bool:
    """If so, Inductor has no later kernel to fuse the node into, and spends a pass on it."""
    users = index.users(node)
    direct = any(name_of(user.op) in ("mm", "addmm", "convolution") for user in users)
    return direct or any(_feeds_vendor(index, user) for user in users if user.op in VIEW.ops)


def _is_tanh_gelu(epilogue: Epilogue) -> bool:
    if epilogue.operands or len(epilogue.nodes) > 8:
        return False
    text = {epilogue.start.name: "x"}
    for node in epilogue.nodes:
        text[node.name] = f"({expression(node, text.__getitem__)})"
    return text[epilogue.result.name] in _TANH_GELU


def _sizes(match: Match) -> tuple[int, int, int]:
    (m, n), k = spec_of(match.product).shape, spec_of(match.a).shape[1]
    return m, n, k


def _pays(match: Match) -> bool:
    m, n, k = _sizes(match)
    if k % 8 or m < _MIN_ROWS or m * n * k < MIN_WORK or not linear_tiles(m, n, k, match.machine):
        return False
    return is_small(m, n, k) or bool(match.ending.epilogue.nodes and _feeds_vendor(match.index, match.end))


def _large_tiles(match: Match) -> list[Config]:
    """TMA needs rows of whole 16-byte vectors."""
    m, _, k = _sizes(match)
    n = spec_of(match.ending.epilogue.start).numel // m
    unfit = k % 8 or n % 8 or m < _MIN_ROWS or is_small(*_sizes(match))
    return [] if unfit else persistent_tiles((1, 1, m), n, match.machine, bool(match.ending.epilogue.second))


def _lies_in_rows(match: Match, weight: Node) -> bool:
    """Whether the kernel can read it where the model keeps it."""
    stored = any(match.index.nodes[name].op == INPUT for name in match.index.sharing(weight.name))
    return stored and spec_of(weight).stride == (1, spec_of(weight).shape[0])


def _persistent(match: Match, description: str, x: Node, layers: list[tuple[Match, str]]) -> Offer:
    """Each of one or two `layers` is a product, and source for a slice of its columns."""
    ending, epilogue = match.ending, match.ending.epilogue
    weights = as_tuple(f"{match.name(each.b)}.T{part}" for each, part in layers)
    biases = as_tuple(f"{match.name(each.bias)}{part}" for each, part in layers if each.bias)
    prepared = None
    if not all(_lies_in_rows(match, each.b) for each, _ in layers):
        weights, prepared = "weights", {"*weights": f"[each.contiguous() for each in {weights}]"}
    rows = f"{match.name(x)}.view(1, 1, -1, {_sizes(match)[2]})"
    call = f"persistent({rows}, {weights}, {biases}, Tiling(**CONFIG), epilogue, {epilogue.arguments(match)})"
    head = epilogue.source() + epilogue.layouts(match, "contiguous", ending.layout)
    forward = f"out = {call}[0, 0]\nreturn {ending.shaped('out')}"
    return Offer(description, forward, ["persistent"], head, _large_tiles(match), prepared, ending.guard)


def _gated(match: Match) -> Offers:
    gate, (m, n, k) = match.ending, _sizes(match)
    layers = [(match, ""), (gate.up, "")]
    if not gate.up:
        n //= 2
        layers = [(match, f"[{half * n}:{half * n + n}]") for half in (gate.half, 1 - gate.half)]
    description = f"Multiply {m}×{k} by a gate and an up projection of {k}×{n}, with {gate.epilogue.label}"
    yield _persistent(match, description, gate.x, layers)


def _linear(match: Match) -> Offers:
    (m, n, k), ending, epilogue = _sizes(match), match.ending, match.ending.epilogue
    layouts, end = epilogue.layouts(match, "contiguous", ending.layout), f"\nreturn {ending.shaped('out')}"
    description = f"Multiply {m}×{k} by {k}×{n}" + f", with {epilogue.label}" * bool(epilogue.nodes)
    call = f"out = linear({match.name(match.a)}, prepared, CONFIG, epilogue, {epilogue.arguments(match)})"
    head, tiles = epilogue.source() + layouts, linear_tiles(m, n, k, match.machine)
    if large := _large_tiles(match):
        yield _persistent(match, description, match.a, [(match, "")])
    prepared = {"*prepared": f"prepare_linear({match.name(match.b)}.T, {match.name(match.bias)})"}
    if not large or m * n < 1 << 22:
        yield Offer(description, call + end, ["linear"], head, tiles, prepared, ending.guard)
    if match.bias and not is_small(m, n, k) and _is_tanh_gelu(epilogue):
        # cuBLAS's only GELU is this form, so it can't stand in for the exact one.
        call = f"out = torch._addmm_activation({match.names(match.bias, match.a, match.b)}, use_gelu=True)"
        head, description = f"OPAQUE = True\n{layouts}", f"{description}, all in cuBLAS"
        yield Offer(description, call + end, head=head, guard=ending.guard, keeps=[match.product])


def _follows_a_small_layer(match: Match) -> bool:
    """Inductor's norm is as fast, but the layer after it could not start early."""
    before = match.search.taken.get(match.x.name)
    small = before and "product" in before.captures and is_small(*_sizes(before))
    return bool(small) and match.machine.has_dependent_launch


def _norm(match: Match) -> Offers:
    description = f"Layer norm over rows of {spec_of(match.x).shape[-1]}, launched early"
    forward = f"return layer_norm({match.names(match.x, match.weight, match.bias)}, {match.norm.args['eps']})"
    yield Offer(description, forward, ["linear"], 'LAYOUT = OUTPUT_LAYOUT = "contiguous"', guard=ANY_SIZE)


RULES = [
    Rule(FAMILY, APPROACH, _PRODUCT >> GATE["ending"], _gated, _large_tiles, only="replacing"),
    Rule(FAMILY, APPROACH, _LINEAR, _linear, _pays, last_first, only="replacing"),
    Rule(FAMILY, APPROACH, _NORM, _norm, _follows_a_small_layer),
]
