"""The ways in which the playbook's kernel and torch's own can run attention that a rule has matched."""

import math
from collections.abc import Iterator
from typing import NamedTuple

from kernelopt.agents.playbook.emit.proposal import Config, spec_of
from kernelopt.agents.playbook.match.attention import SOFTMAX, hides_nan
from kernelopt.agents.playbook.match.match import Match
from kernelopt.agents.playbook.tiles.attention import FEW_KEYS, HALF_FEATURES, half_attention_configs
from kernelopt.agents.playbook.tiles.gemm import FLASH_FEATURES, attention_configs
from kernelopt.ir.aten import MaskShape, Node, TensorSpec, element_bytes
from kernelopt.ir.masks import sources_of
from kernelopt.ir.ops import name_of

CAUSAL, WHOLE = (None, 0), (None, None)
# A mask over fewer keys has no tile to skip.
_ONE_TILE = 64
# A bias whose spans hold more of the keys than this is just read.
_DENSE = 0.9


class Call(NamedTuple):
    """The keywords of `attention` after its config, the offer's `summary`, and the tilings to time."""

    keywords: str
    summary: tuple[Node, str] | None
    configs: list[Config]


class Attending:
    """`heads` are the nodes that the patch has for the queries, the keys and the values."""

    def __init__(self, match: Match, *heads: Node) -> None:
        self.match, self.heads = match, heads
        self.specs: list[TensorSpec] = list(map(spec_of, heads))
        self.softmax: Node | None = match.captures.get("softmax")
        self.joined: Node | None = match.captures.get("joined")
        self.causal: bool = match.attention.args.get("is_causal", False)
        self.traced: MaskShape | None = match.bias and match.index.graph.masks.get(match.bias.name)
        before, after = (match.unbuilt and self.traced and self.traced.band) or WHOLE
        self.band = before, 0 if self.causal else after

    @property
    def given(self) -> str:
        return self.match.names(*self.heads)

    @property
    def scale(self) -> str:
        match = self.match
        if not self.softmax:
            given = match.attention.args["scale"]
            return f"{match.name(self.heads[0])}.shape[-1] ** -0.5" if given is None else repr(given * 1.0)
        masking = sources_of(match.index, match.bias) if match.unbuilt else []
        factors = [node for node in match.nodes if name_of(node.op) in ("mul", "div") and node not in masking]
        return repr(
            math.prod(node.args["other"] ** (-1.0 if "div" in node.op else 1.0) for node in factors) * 1.0
        )

    @property
    def layout(self) -> str:
        return f'OUTPUT_LAYOUT = "{"contiguous" if self.joined else "recorded"}"'

    def result(self, attended: str) -> str:
        return f"{attended}.transpose(1, 2)" if self.joined else attended

    @property
    def fits(self) -> bool:
        (q, k, v), single = self.specs, self.specs[0].dtype == "float32"
        if any(len(each.shape) != 4 or each.dtype != spec_of(self.match.end).dtype for each in self.specs):
            return False
        m, n, width = q.shape[2], k.shape[2], max(k.shape[3], v.shape[3])
        if any(each.shape[0] != q.shape[0] or q.shape[1] % each.shape[1] for each in (k, v)):
            return False
        # One query is for `decode-attention`, unless the keys are few.
        if m == 1 and (self.softmax or k.shape[1] != q.shape[1] or (n > FEW_KEYS and not single)):
            return False
        # Flash attention's causal mask ends in the last key, and the others' starts at the first.
        if self.causal and m != n and "flash" in self.match.attention.op:
            return False
        return width <= (FLASH_FEATURES if single or m == 1 else HALF_FEATURES)

    def kernel_calls(self) -> Iterator[Call]:
        """With the mask's spans, and then reading it in every step."""
        match, mask, traced = self.match, self.match.mask, self.traced
        m, n = (each.shape[2] for each in self.specs[:2])
        strides = spec_of(match.end).stride
        order = (0, 2, 1) if self.joined else tuple(sorted(range(3), key=lambda axis: -strides[axis]))
        hiding = match.hiding and match.hiding.args["s"]
        hidden = repr(str(hiding) if isinstance(hiding, float) else "-inf")
        keywords = f"scale={self.scale}, order={order}, band={self.band}"
        keywords += f", empty={SOFTMAX[self.softmax.op]!r}" if self.softmax else ""
        keywords += f", bias={match.name(mask)}, hidden={hidden}" if mask else ""
        dense = not match.hiding and traced and not traced.plain and traced.share > _DENSE
        has_spans = mask and spec_of(mask).shape[-1:] == (n,) and n > _ONE_TILE and m > 1
        skips = has_spans and not (dense or self.causal or match.search.once(hides_nan))
        if skips and (configs := self._configs(spans=True)):
            yield Call(
                f"{keywords}, spans=summary", (mask, f"mask_spans({match.name(mask)}, {hidden})"), configs
            )
        if (not skips or n <= FEW_KEYS) and (configs := self._configs(spans=False)):
            yield Call(keywords, None, configs)

    def _configs(self, spans: bool) -> list[Config]:
        (q, k, v), match = self.specs, self.match
        m, n, width = q.shape[2], k.shape[2], max(k.shape[3], v.shape[3])
        if q.dtype == "float32":
            return attention_configs(width, match.machine)
        # Over many keys without a mask, cuDNN is the faster at every other width.
        if "cudnn" in match.attention.op and not (match.bias or self.causal or n <= FEW_KEYS or width == 64):
            return []
        mask_bytes = element_bytes(spec_of(match.mask).dtype) if match.mask else 0
        return half_attention_configs(m, n, width, match.machine, mask_bytes, spans)

    @property
    def backends(self) -> list[str]:
        """Those of torch's kernels that take these operands without a mask. A new size costs cuDNN a plan."""
        q, k, v = self.specs
        aligned = all(
            each.stride[3] == 1 and not any(step % 8 for step in each.stride[:3]) for each in self.specs
        )
        alike = k.shape == v.shape and q.shape[3] % 8 == 0 and q.dtype != "float32"
        alike &= self.match.machine.has_tensor_cores
        if not (aligned and alike and min(q.shape[2], k.shape[2]) > 1) or self.match.search.brief.ranges:
            return []
        flash = q.shape[2] == k.shape[2] or self.band == WHOLE
        return ["cudnn", *["flash"] * flash, *["efficient"] * (q.shape[1] == k.shape[1])]

    @property
    def needs_no_mask(self) -> bool:
        return not self.match.mask and self.band in (CAUSAL, WHOLE)
