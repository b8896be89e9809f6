"""MobileNetV3-Large at batch 1, with random weights."""

import torch
from torchvision.models import mobilenet_v3_large

batch_size, image = 1, 224


def Model():
    model = mobilenet_v3_large()
    # With torchvision's weights the output is about 1e-10, and would hide any error from the gates.
    for weight in model.parameters():
        if weight.dim() > 1:
            torch.nn.init.kaiming_normal_(weight)
    return model


def get_inputs():
    return [torch.randn(batch_size, 3, image, image)]
