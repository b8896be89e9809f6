"""Attention of many queries, fused or written out. In float32, any pointwise nodes may weigh the scores."""

from collections.abc import Mapping

from kernelopt.agents.playbook.emit.attention_calls import CAUSAL, WHOLE, Attending
from kernelopt.agents.playbook.emit.pointwise import Functions, Grid
from kernelopt.agents.playbook.emit.proposal import function, power_of_two, spec_of
from kernelopt.agents.playbook.match.attention import (
    MASK,
    PLAIN_MASK,
    SOFTMAX,
    fused_attention,
    hides_nan,
    keeps_matrices,
    swap,
    written_attention,
)
from kernelopt.agents.playbook.match.pattern import Maybe, Op, Step, Tensor, Through
from kernelopt.agents.playbook.match.pointwise import is_pointwise, longest
from kernelopt.agents.playbook.match.terms import ANY, gives, gpu_activation, read_by
from kernelopt.agents.playbook.rule import ANY_SIZE, FIXED, Guard, Match, Offer, Offers, Rule
from kernelopt.agents.playbook.tiles.gemm import FLASH_FEATURES, attention_configs, matmul_configs
from kernelopt.ir.aten import GraphIndex, Node
from kernelopt.ir.ops import name_of
from kernelopt.records.guard import Span

FAMILY = "attention"
APPROACH = (
    "Run attention as one kernel that never stores the scores, in float32 as float16 high and low products"
)


def _weighing(match: Match) -> Match:
    """The nodes that turn the scores into weights: pointwise ones, then perhaps a softmax."""
    alike = spec_of(match.end).numel, spec_of(match.end).shape[1:], "float32"

    def joins(node: Node, before: Mapping[str, Node]) -> bool:
        spec = node.value
        if not spec or (spec.numel, spec.shape[-2:], spec.dtype) != alike:
            return False
        softmax = node.op in SOFTMAX and node.args["dim"] in (-1, len(spec.shape) - 1)
        computes = softmax or is_pointwise(match.index, node)
        ended = any(each.op in SOFTMAX for each in before.values())
        return keeps_matrices(match, node) or (computes and not ended)

    nodes = longest(match.index, match.end, joins)
    return match.holding(nodes[1:], nodes[1:], nodes[-1])


def _heads(match: Match) -> tuple[int, ...]:
    """The batch and the heads, as the operands have them."""
    apart = (spec_of(each).shape[:2] for each in (match.q, match.k, match.v) if len(spec_of(each).shape) == 4)
    return next(apart, (1, spec_of(match.first).shape[0]))


_REGROUPED = Op("view", "expand", "clone").when(lambda match: keeps_matrices(match, match.end))
# `matmul` copies a tensor whose heads are apart, to make one batch of them.
_COPY = _REGROUPED.when(lambda match: len(read_by(match, match.end).shape) <= 4)
_SCORES = Op("bmm", self=Through(_COPY, ANY["q"]), mat2=Through(_COPY, ANY["k"]))
_WRITTEN_OUT = (
    _SCORES["first"].when(gives(gpu_activation("float32")))
    >> Step(_weighing)["chain"]
    >> Op("bmm", mat2=Through(_COPY, ANY["v"]))["second"]
    # Each token's heads are put side by side.
    >> Maybe(_REGROUPED.when(lambda match: spec_of(match.end).shape[:-2] == _heads(match)) >> swap(1, 2))[
        "joined"
    ]
)
_HEADS = Tensor(gpu_activation())


def _attending(match: Match) -> Attending:
    return Attending(match, match.queries, match.keys, match.values)


def _fits(match: Match) -> bool:
    return _attending(match).fits


def _plain(match: Match) -> Offers:
    site, kernels = _attending(match), ["flash", "spans", "backends"]
    (n, d), e = site.specs[1].shape[2:], site.specs[2].shape[3]
    q, v = match.name(match.queries), match.name(match.values)
    # Tilings fit heads up to their own width.
    width = Span(high=max(power_of_two(max(d, e)), 64))
    guard = FIXED if match.unbuilt else Guard(sizes={f"{name}.3": width for name in (q, v)})
    shape = f"{q}.shape[0], {q}.shape[2], {q}.shape[1]" if site.joined else f"*{q}.shape[:3]"
    shapes = function("result_shapes", match.parameters, [f"return [({shape}, {v}.shape[3])]"])
    what = f"Attention over {n} keys of {d} features"
    for keywords, summary, configs in site.kernel_calls():
        how = ", which skips its mask's empty tiles" if summary or site.band != WHOLE else " on tensor cores"
        forward = "return " + site.result(f"attention({site.given}, CONFIG, {keywords})")
        head = f'LAYOUT = "any"\n{site.layout}\n\n\n{shapes}'
        yield Offer(what + how, forward, kernels, head, configs, guard=guard, summary=summary)
    # The original's own kernel gains only where it is spared other nodes than its result's.
    others = [name for name in site.backends if len(match.nodes) > 2 or name not in match.attention.op]
    if site.needs_no_mask and others:
        call = f'vendor_attention({site.given}, CONFIG["backend"], {site.scale}, {site.band == CAUSAL})'
        forward = f"return {site.result(call)}"
        head, backends = f"OPAQUE = True\n{site.layout}", [{"backend": name} for name in others]
        yield Offer(f"{what} by torch's fastest kernel", forward, kernels, head, backends)


def _is_wide(match: Match) -> bool:
    features = max(spec_of(each).shape[3] for each in (match.keys, match.values))
    return spec_of(match.end).dtype == "float32" and features > FLASH_FEATURES


def _wide(match: Match) -> Offers:
    (batch, heads, m, e), (n, d) = spec_of(match.end).shape, spec_of(match.keys).shape[2:]
    given, causal = match.names(match.queries, match.keys, match.values), match.attention.args["is_causal"]
    scale = match.attention.args["scale"]
    scale = f"{match.name(match.queries)}.shape[-1] ** -0.5" if scale is None else scale * 1.0
    forward = f"return wide_attention({given}, CONFIG, {scale}, {match.name(match.mask)}, {causal})"
    if configs := matmul_configs(batch * heads, m, min(n, e), min(n, d), False, match.machine):
        description = f"Attention over {n} keys of {d} features on tensor cores"
        head = 'LAYOUT = "any"\nOUTPUT_LAYOUT = "contiguous"'
        yield Offer(description, forward, ["flash"], head, configs, guard=ANY_SIZE)


def _skipping_mask(index: GraphIndex, steps: list[Node]) -> Node | None:
    """A constant mask, such as a causal one, whose keys are sure to get no weight."""
    if len(steps) < 2 or steps[-2].op != "aten.masked_fill.Scalar":
        return None
    mask, hides = index.operand(steps[-2], "mask"), steps[-2].args["value"] == {"float": "-inf"}
    fits = hides and steps[-1].op in (*SOFTMAX, "aten.relu.default") and spec_of(mask).weight
    return mask if fits and len(spec_of(mask).shape) > 1 else None


def _is_attention(match: Match) -> bool:
    """Something happens to the scores, and the second product reads them on its left only."""
    features = max(read_by(match, match.first).shape[2], spec_of(match.second).shape[2])
    weighs = not all(keeps_matrices(match, node) for node in match.chain)
    left = weighs and match.second.operands[:-1] == [match.chain[-1].name]
    return left and features <= FLASH_FEATURES


def _written_out(match: Match) -> Offers:
    first, chain, joined, lead = match.first, match.chain, match.joined, _heads(match)
    (m, n), d, e = spec_of(first).shape[1:], read_by(match, first).shape[2], spec_of(match.second).shape[2]
    steps = [node for node in chain if not keeps_matrices(match, node)]
    if not (configs := attention_configs(max(d, e), match.machine)):
        return
    functions = Functions(chain, match.index)
    functions.begin("scores(x, operands, z, m, n)")
    local = {first.name: "x"}
    for node in chain:
        shape = spec_of(node).shape
        if node in steps and node.op not in SOFTMAX:
            functions.known = dict(local)
            local[node.name] = functions.value(
                node, Grid.of(shape, z=range(len(shape) - 2), m=[len(shape) - 2], n=[len(shape) - 1])
            )
        else:
            local[node.name] = local[node.operands[0]]
    functions.line(f"return {local[chain[-1].name]}")

    mask = None if match.search.once(hides_nan) else _skipping_mask(match.index, steps)
    forward = f"""out = attention(
    {match.name(match.q)}.reshape{(*lead, m, d)},
    {match.name(match.k)}.reshape{(*lead, d, n)}.mT,
    {match.name(match.v)}.reshape{(*lead, n, e)},
    CONFIG, scores=scores, operands={functions.arguments(match)}, softmax={steps[-1].op in SOFTMAX},
    empty={SOFTMAX.get(steps[-1].op, "0")!r}, order={(0, 2, 1) if joined else (0, 1, 2)},
    spans={mask and "spans"},
)
return out.{"transpose(1, 2)" if joined else "flatten(0, 1)"}"""
    head = functions.source() + 'OUTPUT_LAYOUT = "contiguous"'
    prepared = {"spans": f"filled_spans({match.name(mask)}, {m}, {n})"} if mask else None
    label = ", ".join(name_of(node.op).strip("_").replace("_", " ") for node in steps)
    description = f"Attention ({label}) over {n} keys of {d} features in one kernel"
    yield Offer(description, forward, ["flash", "spans"], head, configs, prepared)


RULES = [
    Rule(FAMILY, APPROACH, fused_attention(MASK, _HEADS, groups=True), _plain, _fits),
    Rule(FAMILY, APPROACH, written_attention(_HEADS, groups=True), _plain, _fits),
    Rule(FAMILY, APPROACH, fused_attention(PLAIN_MASK, _HEADS), _wide, _is_wide),
    Rule(FAMILY, APPROACH, _WRITTEN_OUT, _written_out, _is_attention),
]
