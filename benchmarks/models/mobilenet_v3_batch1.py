"""MobileNetV3-Large at batch 1, with random weights."""

import torch
from torchvision.models import mobilenet_v3_large

batch_size, image = 1, 224


def Model():
    return mobilenet_v3_large()


def get_inputs():
    return [torch.randn(batch_size, 3, image, image)]
