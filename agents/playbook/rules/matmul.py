"""Float32 matrix products on tensor cores, with the pointwise nodes or the triangle that follow them."""

from kernelopt.agents.playbook.emit.proposal import spec_of
from kernelopt.agents.playbook.match.pattern import Op
from kernelopt.agents.playbook.match.products import BARE, ENDING, MIN_WORK, product
from kernelopt.agents.playbook.match.terms import ANY, gives, gpu_activation, last_first
from kernelopt.agents.playbook.rule import Match, Offer, Offers, Rule
from kernelopt.agents.playbook.tiles.gemm import matmul_configs, tf32_configs
from kernelopt.ir.aten import Node
from kernelopt.ir.ops import name_of

FAMILY = "matmul"
APPROACH = (
    "Multiply float16 high and low parts on tensor cores with float32's accuracy, and fuse the epilogue"
)

# A batch of matrices smaller than this is bound by memory, and cuBLAS is as fast.
MIN_SIDE = 64

_SIDES = {"triu": 1, "tril": -1}
# A triangular operand is part of the region, so the patch can't be matched where it is not one.
_FACTOR = Op("triu", diagonal=lambda at: at >= 0) | Op("tril", diagonal=lambda at: at <= 0) | ANY
PATTERN = (
    product(_FACTOR, _FACTOR).when(gives(gpu_activation("float32")))
    >> (Op(*_SIDES, diagonal=0)["kept"] >> BARE | ENDING)["ending"]
)


def _sizes(match: Match) -> tuple[int, ...]:
    return *(1, *spec_of(match.product).shape)[-3:], spec_of(match.a).shape[-1]


def guard(match: Match) -> bool:
    batch, m, n, k = _sizes(match)
    return batch * m * n * k >= MIN_WORK and min(n, k) >= 8 and max(m, n, k) >= MIN_SIDE


def write(match: Match) -> Offers:
    (batch, m, n, k), a, b, ending = _sizes(match), match.a, match.b, match.ending
    epilogue, weight = ending.epilogue, spec_of(b).weight
    if not (configs := matmul_configs(batch, m, n, k, weight, match.machine)):
        return
    if match.search.brief.capture.matmul_tf32:
        configs = tf32_configs(batch, m, n, k, match.machine) + configs

    def matrix(operand: Node) -> str:
        text = match.cut.names[operand.name]
        if match.holds(operand):
            text = f"{match.cut.names[operand.operands[0]]}.{name_of(operand.op)}({operand.args['diagonal']})"
        return text if len(spec_of(operand).shape) == 3 else f"{text}[None]"

    sides = tuple(_SIDES[name_of(each.op)] if match.holds(each) else 0 for each in (match.kept, a, b))
    given = f"{matrix(a)}, {matrix(b)}.mT, CONFIG, {'halves' if weight else ()}, {match.name(match.bias)}"
    result = ending.shaped("out" if len(spec_of(match.product).shape) == 3 else "out[0]")
    forward = f"out = matmul({given}, epilogue, {epilogue.arguments(match)}, {sides})\nreturn {result}"
    head = epilogue.source() + epilogue.layouts(match, "recorded", ending.layout)
    prepared = {"*halves": f"halve({matrix(b)}.mT)"} if weight else None
    description = f"Multiply {f'{batch} of ' * (batch > 1)}{m}×{k} by {k}×{n} on tensor cores"
    description += f", with {epilogue.label}" * bool(epilogue.nodes) + ", skipping a triangle" * any(sides)
    yield Offer(description, forward, ["matmul"], head, configs, prepared, guard=ending.guard)


RULES = [Rule(FAMILY, APPROACH, PATTERN, write, guard, last_first)]
