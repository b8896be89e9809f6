"""One step of the diffusion transformer DiT-XL/2 at 512 pixels, with random weights."""

import torch
from diffusers import DiTTransformer2DModel

batch_size = 4


def Model():
    return DiTTransformer2DModel(sample_size=64, out_channels=8)


def get_inputs():
    return {
        "hidden_states": torch.randn(batch_size, 4, 64, 64),
        "timestep": torch.randint(1000, (batch_size,)),
        "class_labels": torch.randint(1000, (batch_size,)),
    }
