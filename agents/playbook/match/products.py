"""A matrix product as the rules see it, and the pointwise nodes that its kernel can end with."""

from dataclasses import dataclass

from kernelopt.agents.playbook.emit.epilogue import Epilogue
from kernelopt.agents.playbook.emit.proposal import spec_of
from kernelopt.agents.playbook.match.layers import layout_of
from kernelopt.agents.playbook.match.match import Match
from kernelopt.agents.playbook.match.pattern import Many, Maybe, Op, Pattern, Sized, Step, Tensor
from kernelopt.agents.playbook.match.pointwise import find_epilogue
from kernelopt.agents.playbook.match.terms import ANY, VECTOR, VIEW, WEIGHT, gives, read_by
from kernelopt.ir.aten import Node
from kernelopt.records.guard import ANY_SIZE, FIXED, Guard

# Under this many multiplications a product costs little more than its launch.
MIN_WORK = 1 << 24


def product(a: Pattern = ANY, b: Pattern = ANY, bias: Pattern | None = None) -> Pattern:
    """`a @ b`, perhaps plus one row. It captures `product`, `a`, `b` and `bias`."""
    bias = bias or Tensor(lambda spec: spec.stride == (1,))
    biased = Op("addmm", alpha=1, beta=1, self=bias["bias"], mat1=a["a"], mat2=b["b"])
    one_row = biased.when(lambda match: spec_of(match.bias).shape == spec_of(match.end).shape[1:])
    return (one_row | Op("mm", "bmm", self=a["a"], mat2=b["b"]))["product"]


def linear(a: Pattern = ANY, bias: Pattern = VECTOR) -> Pattern:
    """The product of an activation and a matrix of weights."""
    return product(a, WEIGHT, bias).when(gives(lambda spec: len(spec.shape) == 2 and not spec.weight))


@dataclass(frozen=True)
class Ending:
    """`views` says that views lie between the product and its epilogue. They move no value in memory."""

    epilogue: Epilogue
    views: bool = False
    layout: str = "contiguous"

    @property
    def guard(self) -> Guard:
        return FIXED if self.views or self.epilogue.is_sized else ANY_SIZE

    def shaped(self, product: str) -> str:
        """Source for the region's result, from source for the dense product."""
        shape = spec_of(self.epilogue.result).shape
        if self.layout == "channels_last":
            return f"{product}.view{(shape[0], *shape[2:], shape[1])}.movedim(-1, 1)"
        return f"{product}.view({shape})" if self.views else product


def _keeps_layout(match: Match) -> bool:
    return layout_of(spec_of(match.end)) == layout_of(read_by(match, match.end)) is not None


def with_epilogue(match: Match, whole: Node | None = None) -> Match | None:
    """`whole` is the product's view of which the match's last node is some columns."""
    spec = spec_of(whole or match.end)
    layout = layout_of(spec) if 0 < len(spec.shape) <= 5 else None
    axis = 1 if layout == "channels_last" else -1
    if not layout or spec.shape[axis] != spec_of(match.product).shape[-1]:
        return None
    epilogue = find_epilogue(
        match.index, match.end, axis, match.is_free, samples=not match.search.brief.ranges
    )
    read = {layout_of(spec_of(each.node)) for each in epilogue.operands if each.kind == "full"}
    if not epilogue.nodes or not (layout == "contiguous" or read <= {layout}):
        return None
    ending = Ending(epilogue, match.end is not match.product, layout)
    return match.holding(epilogue.nodes, ending, epilogue.result)


# Each follows a product and captures an `Ending`. A linear layer on several dimensions ends in views,
# dropout in eval mode leaves a clone, and the activation or residual comes after those.
BARE = Step(lambda match: match.holding((), Ending(Epilogue(match.index, match.end))))
VIEWS = Maybe(Sized(Many(VIEW | Op("clone").when(_keeps_layout))))
ENDING = VIEWS >> Step(with_epilogue) | BARE
