"""A convolution's bias and eval batch norm as one scale and one shift for each output channel."""

import torch

# Running mean and variance, weight, bias and epsilon.
Statistics = tuple[torch.Tensor, torch.Tensor, torch.Tensor | None, torch.Tensor | None, float]


def affine(bias: torch.Tensor | None, norm: Statistics | None = None) -> torch.Tensor:
    """The scales, then the shifts, in float32."""
    if norm is None:
        assert bias is not None
        return torch.stack([torch.ones_like(bias), bias]).float()
    mean, variance, weight, shift, eps = norm
    scale = (1.0 if weight is None else weight.float()) / (variance.float() + eps).sqrt()
    centred = (0.0 if bias is None else bias.float()) - mean.float()
    return torch.stack([scale, centred * scale + (0.0 if shift is None else shift.float())])


def scaled(weight: torch.Tensor, terms: torch.Tensor) -> torch.Tensor:
    """The weight of a convolution that is not transposed, with the scales in it."""
    return (weight.movedim(0, -1) * terms[0]).movedim(-1, 0).to(weight.dtype)


def shifts(*terms: torch.Tensor) -> torch.Tensor:
    """The terms of a sum of convolutions whose weights hold their scales."""
    return affine(torch.stack(terms)[:, 1].sum(0))


def channel_innermost(tensor: torch.Tensor) -> torch.Tensor:
    return tensor.movedim(1, -1).contiguous().movedim(-1, 1)
