"""ViT-B/16 at batch 1, with random weights."""

import timm
import torch

batch_size = 1


def Model():
    # torchvision's starts with a head of zeros.
    return timm.create_model("vit_base_patch16_224")


def get_inputs():
    return [torch.randn(batch_size, 3, 224, 224)]
