"""Runs the original in other arithmetic: in float64, with TF32 rounding, or with TF32 off."""

import random
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from typing import Any

import torch
from torch import Tensor

from kernelopt.compat.dispatcher import TorchDispatchMode, schema
from kernelopt.compat.tensors import tree_map
from kernelopt.runtime.compile.regions import operation
from kernelopt.tools.workload.modes import current_tf32_flags

# The positions of each op's two factors.
MATMULS = {"mm": (0, 1), "bmm": (0, 1), "addmm": (1, 2), "baddbmm": (1, 2), "addbmm": (1, 2)}
CONVOLUTIONS = {"convolution": (0, 1), "_convolution": (0, 1)}
_FUSED_ATTENTION = {f"_scaled_dot_product_{kind}_attention" for kind in ("efficient", "flash", "cudnn")}
_FUSED_ATTENTION |= {"_scaled_dot_product_flash_attention_for_cpu"}
_SUMS = {"add", "add_", "sub", "sub_", "addmm", "baddbmm"}
# Scores that come out below this have had a mask value added.
_MASKED_SCORE = -5e3
_SCORES = 1 << 24
_DRAWS = {"rand", "randn", "rand_like", "randn_like", "normal", "bernoulli"}
_DRAWS_IN_PLACE = {"uniform_", "normal_", "bernoulli_", "exponential_"}


def has_softmax(ops: Iterable[str]) -> bool:
    return any("softmax" in op or "attention" in op or op in ("exp", "logsumexp") for op in ops)


def allows_tf32(ops: list[str]) -> bool:
    """Whether the flags allow TF32 in any of these ATen ops."""
    matmul, cudnn = current_tf32_flags()
    return (cudnn and any(op in CONVOLUTIONS or "rnn" in op for op in ops)) or (
        matmul and any(op in MATMULS or "attention" in op for op in ops)
    )


@contextmanager
def without_tf32(off: bool = True) -> Iterator[None]:
    matmul, cudnn = (off and flag for flag in current_tf32_flags())
    try:
        if matmul:
            torch.backends.cuda.matmul.allow_tf32 = False
        if cudnn:
            torch.backends.cudnn.allow_tf32 = False
        yield
    finally:
        if matmul:
            torch.backends.cuda.matmul.allow_tf32 = True
        if cudnn:
            torch.backends.cudnn.allow_tf32 = True


def widened(value: Any) -> Any:
    if not isinstance(value, Tensor):
        return value
    if value.is_complex():
        return value.to(torch.complex128)
    return value.double() if value.is_floating_point() else value


class Float64(TorchDispatchMode):
    """Widens what a model makes inside `forward` too, and draws the random numbers it drew in `narrow`."""

    def __init__(self, narrow: torch.dtype) -> None:
        super().__init__()
        self.narrow = narrow

    def _narrowed(self, value: Any) -> Any:
        return value.to(self.narrow) if isinstance(value, Tensor) and value.dtype == torch.float64 else value

    def __torch_dispatch__(self, func: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        name, kwargs = func.overloadpacket.__name__, dict(kwargs or {})
        if name in _DRAWS:
            if kwargs.get("dtype") == torch.float64:
                kwargs["dtype"] = self.narrow
            return widened(func(*tree_map(self._narrowed, args), **kwargs))
        if name in _DRAWS_IN_PLACE:
            return args[0].copy_(func(self._narrowed(args[0]), *args[1:], **kwargs))
        if name == "native_dropout" and args[2] is not False and args[1] < 1:
            _, kept = func(self._narrowed(args[0]), *args[1:])
            return args[0] * kept / (1 - args[1]), kept
        if name == "_grouped_mm" and (args[0].ndim, args[1].ndim) == (2, 3):
            return _grouped_product(*args[:3])
        if func.is_view:
            return func(*args, **kwargs)
        if isinstance(kwargs.get("dtype"), torch.dtype) and kwargs["dtype"].is_floating_point:
            kwargs["dtype"] = torch.float64
        if name.endswith("_"):
            return func(*args, **kwargs)
        return _all_widened(func(*_all_widened(args), **kwargs))


def _all_widened(value: Any) -> Any:
    """`tree_map` would take longer than the small ops of a language model do."""
    return type(value)(map(_all_widened, value)) if isinstance(value, list | tuple) else widened(value)


def _grouped_product(rows: Tensor, experts: Tensor, ends: Tensor) -> Tensor:
    """A mixture of experts' op, which has no float64 kernel. Each group of rows meets its own matrix."""
    *groups, unused = widened(rows).tensor_split(ends.tolist())
    products = [group @ widened(experts[at]) for at, group in enumerate(groups) if len(group)]
    return torch.cat([*products, unused.new_zeros(len(unused), experts.shape[2])])


def _attention(
    query: Tensor, key: Tensor, value: Tensor, *, bias: Tensor | None, causal: bool, scale: float | None
) -> Tensor:
    """A few heads at a time, since all scores take far more memory than the fused op does.

    Masks are added, as in PyTorch's own definition, and the products are `bmm`, which `Tf32Rounding` sees.
    """
    batch, heads, rows, width = query.shape
    columns = key.shape[2]
    hidden = query.new_full((rows, columns), -torch.inf).triu(1) if causal else 0.0
    biases = None if bias is None else bias.expand(batch, heads, rows, columns)
    attended = query.new_empty(batch, heads, rows, value.shape[-1])
    step = max(1, _SCORES // max(1, rows * columns))
    scale = width**-0.5 if scale is None else scale
    for sample in range(batch):
        keys, values = (each[sample].repeat_interleave(heads // each.shape[1], 0) for each in (key, value))
        for first in range(0, heads, step):
            some = slice(first, first + step)
            scores = torch.bmm(query[sample, some], keys[some].mT) * scale
            scores += hidden if biases is None else biases[sample, some] + hidden
            # Zeros for a row that is all -inf.
            shares = operation("aten._safe_softmax.default")(scores, -1)
            attended[sample, some] = torch.bmm(shares, values[some])
    return attended


class PlainAttention(TorchDispatchMode):
    """Writes out the fused attention ops, which on a GPU have no float64 kernels."""

    def __torch_dispatch__(self, func: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        if func.overloadpacket.__name__ not in _FUSED_ATTENTION:
            return func(*args, **(kwargs or {}))
        names = [argument.name for argument in schema(func).arguments]
        given = dict(zip(names, args, strict=False)) | (kwargs or {})
        if given.get("dropout_p"):
            raise NotImplementedError("attention with dropout draws its own random numbers")
        attended = _attention(
            *(given[name] for name in ("query", "key", "value")),
            bias=given.get("attn_bias", given.get("attn_mask")),
            causal=given.get("is_causal", False),
            scale=given.get("scale"),
        )
        # The other results serve the backward pass.
        return attended, *(
            attended.new_empty(0) if str(result.type) == "Tensor" else 0
            for result in schema(func).returns[1:]
        )


class AddedMasks(TorchDispatchMode):
    """Adds -inf wherever the model fills a mask value in, so that NaN and infinity behind it come through."""

    def __torch_dispatch__(self, func: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        name = func.overloadpacket.__name__
        if name == "_safe_softmax":
            return args[0].softmax(args[1])
        if name in ("masked_fill", "masked_fill_") and _hides(args[2], args[0]):
            added = torch.where(args[1], args[0] - torch.inf, args[0])
            return func(*args).copy_(added)
        if name == "where" and len(args) == 3:
            condition, one, other = args
            if _hides(one, other):
                return func(*args).copy_(torch.where(condition, other - torch.inf, other))
            if _hides(other, one):
                return func(*args).copy_(torch.where(condition, one, one - torch.inf))
        return func(*args, **(kwargs or {}))


def _hides(value: Any, scores: Any) -> bool:
    floats = isinstance(scores, Tensor) and scores.is_floating_point()
    return floats and bool(torch.as_tensor(value <= _MASKED_SCORE).all())


class Absorption(TorchDispatchMode):
    """Rounds scores away where a mask value was added. Only rows that are masked as a whole notice."""

    def __torch_dispatch__(self, func: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        result = func(*args, **(kwargs or {}))
        if func.overloadpacket.__name__ in _SUMS and result.is_floating_point():
            masked = (result <= _MASKED_SCORE) & (result > -1e38)
            # Among other large values, these are no mask's.
            masked &= ~((result > _MASKED_SCORE) & (result.abs() > -_MASKED_SCORE / 10)).any()
            result.copy_(torch.where(masked, result.bfloat16().to(result.dtype), result))
        return result


class ChannelsLast(TorchDispatchMode):
    """Runs dense 2-D convolutions in the layout that default torch.compile gives them."""

    def __torch_dispatch__(self, func: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        if func.overloadpacket.__name__ == "convolution" and args[0].ndim == 4 and args[8] == 1:
            args = [*(each.to(memory_format=torch.channels_last) for each in args[:2]), *args[2:]]
        return func(*args, **(kwargs or {}))


class Tf32Rounding(TorchDispatchMode):
    """Rounds the factors of each op that may use TF32. Every `draw` above 0 rounds another way."""

    def __init__(self, draw: int) -> None:
        super().__init__()
        matmul, cudnn = current_tf32_flags()
        self.factors = {**(MATMULS if matmul else {}), **(CONVOLUTIONS if cudnn else {})}
        # A scale folded into a weight moves its rounding errors, and so does this one.
        self.scale = random.Random(draw).uniform(1, 2) if draw else 1.0

    def _rounded(self, tensor: Tensor) -> Tensor:
        single = (tensor * self.scale).float()
        rounded = ((single.view(torch.int32) + 0x1000) & ~0x1FFF).view(torch.float32)
        return torch.where(single.isfinite(), rounded, single).to(tensor.dtype) / self.scale

    def __torch_dispatch__(self, func: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        factors = self.factors.get(func.overloadpacket.__name__, ())
        args = [
            self._rounded(arg) if at in factors and arg.is_floating_point() else arg
            for at, arg in enumerate(args)
        ]
        return func(*args, **(kwargs or {}))


class OpRecorder(TorchDispatchMode):
    def __init__(self) -> None:
        super().__init__()
        self.ops: set[str] = set()
        # The multiplications of matmuls and attention.
        self.products = 0

    def __torch_dispatch__(self, func: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        name = func.overloadpacket.__name__
        self.ops.add(name)
        if name in MATMULS:
            left, right = (args[at] for at in MATMULS[name])
            self.products += left.numel() * right.shape[-1]
        elif name.startswith("_scaled_dot_product"):
            self.products += 2 * args[0].numel() * args[1].shape[-2]
        return func(*args, **(kwargs or {}))
