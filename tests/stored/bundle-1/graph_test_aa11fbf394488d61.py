
import torch

LAYOUT = OUTPUT_LAYOUT = "channels_last"
OPAQUE = True


def prepare(weight, gamma, beta, mean, variance):
    scale = gamma * torch.rsqrt(variance + 1e-5)
    return weight * scale[:, None, None, None], beta - mean * scale


def forward(x, weight, bias):
    return torch.conv2d(x, weight, bias, padding=1)
