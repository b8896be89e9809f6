"""Products that exact algebra makes smaller, in plain torch, which Inductor compiles."""

import torch

# Weights are widened to float64 this many rows at a time, which bounds the memory that takes.
ROWS_AT_ONCE = 1024


def scaled_by_diagonal(vector: torch.Tensor, matrix: torch.Tensor, summed: int) -> torch.Tensor:
    """The product with `diag(vector)`, which sums over this dimension of the matrix."""
    # The zeros off the diagonal turn a value that is not finite into NaN everywhere else along the sum.
    special = ~matrix.isfinite()
    elsewhere = special.sum(summed, keepdim=True, dtype=torch.int32) > special
    return torch.where(elsewhere, torch.nan, vector.unsqueeze(1 - summed) * matrix)


def shared_sign(values: torch.Tensor, dim: int) -> torch.Tensor:
    """Infinity times each of these adds up to NaN, as it does times zero, unless all have one sign."""
    return (values.amin(dim) > 0).float() - (values.amax(dim) < 0).float()


def row_products(x: torch.Tensor, sums: torch.Tensor, signs: torch.Tensor) -> torch.Tensor:
    """Each row of `x` times a vector of sums, whose terms had these shared signs."""
    return (x * torch.where(x.isinf(), signs, sums)).sum(-1)


def scaled_columns(
    weight: torch.Tensor, scale: torch.Tensor, shift: torch.Tensor
) -> tuple[torch.Tensor, ...]:
    return weight * scale.float(), shift.float()


def summed_columns(
    weight: torch.Tensor, scale: torch.Tensor, shift: torch.Tensor, divisor: int
) -> tuple[torch.Tensor, ...]:
    """The sum of a linear layer's scaled columns, their shared signs, and the sum of its shifts."""
    parts = weight.split(ROWS_AT_ONCE)
    vector = torch.cat([rows.double() @ scale for rows in parts])
    signs = torch.cat([shared_sign(rows * scale, 1) for rows in parts])
    return (vector / divisor).float(), signs, (shift.sum() / divisor).float()


def pooled_columns(
    weight: torch.Tensor, scale: torch.Tensor, shift: torch.Tensor, window: int
) -> tuple[torch.Tensor, ...]:
    """The weight and bias of a linear layer whose columns are the averages of this one's."""
    parts = [
        (rows * scale).unfold(-1, window, window).mean(-1).float() for rows in weight.split(ROWS_AT_ONCE)
    ]
    return torch.cat(parts), shift.unfold(-1, window, window).mean(-1).float()


def mean_rows(x: torch.Tensor, shares: torch.Tensor, axes: list[int]) -> torch.Tensor:
    """Each weighted mean along these axes as a row, and a last row of zeros."""
    means = (x * shares).sum(axes).reshape(-1, x.shape[-1]).to(x.dtype)
    return torch.nn.functional.pad(means, (0, 0, 0, 1))


def row_shares(mask: torch.Tensor, axes: list[int]) -> tuple[torch.Tensor, ...]:
    """An affine map `f` has `sum(mask * f(x)) = size * (f(sum(shares * x)) + rest * f(0))`.

    The means keep the range of `x`, and `rest` is zero unless the mask is empty or has negative values.
    Where it has infinities, other rows count only by infinities of their own.
    """
    infinite = mask.isinf().any(axes, keepdim=True)
    mask = torch.where(mask.isinf(), mask.sign(), torch.where(infinite, mask * 2.0**-64, mask))
    size = mask.abs().sum(axes, keepdim=True)
    size = torch.where(size == 0, 1.0, size)
    rest = (mask.sum(axes, keepdim=True) - size) / size
    return mask / size, torch.where(infinite, torch.inf, size).reshape(-1, 1), rest.reshape(-1, 1)
