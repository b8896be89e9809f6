"""One step of Stable Diffusion 1.5's UNet at 512 pixels, with guidance and random weights."""

import torch
from diffusers import UNet2DConditionModel

batch_size = 2


def Model():
    return UNet2DConditionModel(sample_size=64, cross_attention_dim=768)


def get_inputs():
    return {
        "sample": torch.randn(batch_size, 4, 64, 64),
        "timestep": torch.randint(1000, (batch_size,)),
        "encoder_hidden_states": torch.randn(batch_size, 77, 768),
    }
