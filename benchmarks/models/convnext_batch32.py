"""ConvNeXt-T at batch 32, with random weights."""

import torch
from torchvision.models import convnext_tiny

batch_size, image = 32, 224


def Model():
    # At its initial 1e-6, the layer scale would hide every block from the gates.
    return convnext_tiny(layer_scale=0.1)


def get_inputs():
    return [torch.randn(batch_size, 3, image, image)]
