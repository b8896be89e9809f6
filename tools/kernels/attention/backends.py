"""Torch's own kernels for fused attention, by name. Torch picks among them by fixed rules."""

import torch


def vendor_attention(
    q: torch.Tensor, k: torch.Tensor, v: torch.Tensor, backend: str, scale: float, causal: bool
) -> torch.Tensor:
    """All but "efficient" let heads share their keys."""
    ops, options = torch.ops.aten, {"is_causal": causal, "scale": scale}
    if backend == "flash":
        results = ops._scaled_dot_product_flash_attention(q, k, v, **options)
    elif backend == "cudnn":
        results = ops._scaled_dot_product_cudnn_attention(q, k, v, None, False, **options)
    else:
        results = ops._scaled_dot_product_efficient_attention(q, k, v, None, False, **options)
    out: torch.Tensor = results[0]
    return out
