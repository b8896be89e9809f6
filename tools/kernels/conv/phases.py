"""A 3×3 convolution of an image whose pixels were each repeated 2×2 times, in plain torch.

A window then covers only 2×2 distinct pixels, so the taps that meet the same one are added beforehand. That
leaves 4 of 9 multiplications. Which taps those are depends on the result's phase: its odd or even row and
column.
"""

import torch


def _paired(taps: torch.Tensor, dim: int) -> torch.Tensor:
    """Three taps along `dim` become two, for each of two phases along a new first dimension."""
    first, middle, last = taps.unbind(dim)
    return torch.stack([torch.stack([first, middle + last], dim), torch.stack([first + middle, last], dim)])


def phase_weights(weight: torch.Tensor) -> torch.Tensor:
    """Those of a 2×2 convolution with four times the output channels, rounded once."""
    summed = _paired(_paired(weight.double(), -1), -2).flatten(0, 2)
    return summed.to(weight.dtype).contiguous(memory_format=torch.channels_last)


def upsampled_convolution(x: torch.Tensor, weight: torch.Tensor, bias: torch.Tensor | None) -> torch.Tensor:
    """Inductor interleaves the phases in whichever kernel reads the result."""
    y = torch.conv2d(x, weight, padding=1).movedim(1, -1).unflatten(-1, (2, 2, -1))
    rows, columns = (torch.arange(2 * size, device=x.device) for size in x.shape[2:])
    # An odd row or column reads the window that starts one pixel further on.
    y = y[:, (rows[:, None] + 1) // 2, (columns + 1) // 2, rows[:, None] % 2, columns % 2]
    return (y if bias is None else y + bias).movedim(-1, 1)
