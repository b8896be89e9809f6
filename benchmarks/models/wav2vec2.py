"""wav2vec2 base with its CTC head, on eight clips of ten seconds, with random weights."""

import torch
from transformers import Wav2Vec2Config, Wav2Vec2ForCTC

batch_size, samples = 8, 160_000


def Model():
    return Wav2Vec2ForCTC(Wav2Vec2Config())


def get_inputs():
    return [torch.randn(batch_size, samples)]
