"""timm/resnet18.a1_in1k on crops of photographs."""

import timm
import torch
from _fetched import fetched
from timm.data import IMAGENET_DEFAULT_MEAN, IMAGENET_DEFAULT_STD

batch_size, image = 8, 224
state, photos = fetched("resnet18")


def Model():
    model = timm.create_model("resnet18.a1_in1k")
    model.load_state_dict(state)
    return model


def get_inputs():
    count, height, width, _ = photos.shape
    bounds = (count, height - image, width - image)
    places = [[int(torch.randint(bound, ())) for bound in bounds] for _ in range(batch_size)]
    crops = torch.stack([photos[at, top : top + image, left : left + image] for at, top, left in places])
    mean, std = torch.tensor([IMAGENET_DEFAULT_MEAN, IMAGENET_DEFAULT_STD], device="cpu")
    return [((crops / 255 - mean) / std).permute(0, 3, 1, 2).contiguous()]
