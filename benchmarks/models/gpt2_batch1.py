"""GPT-2 at batch 1, with random weights."""

import torch
from transformers import GPT2Config, GPT2Model

batch_size, seq_len = 1, 128


def Model():
    return GPT2Model(GPT2Config(use_cache=False))


def get_inputs():
    lengths = torch.randint(seq_len // 2, seq_len + 1, (batch_size, 1))
    tokens = torch.randint(30000, (batch_size, seq_len))
    return {"input_ids": tokens, "attention_mask": (torch.arange(seq_len) < lengths).long()}
