"""A sentence embedder for benchmarks/serving.py: BERT-base with mean pooling, and random weights."""

import torch
from transformers import BertConfig, BertModel

batch_size, seq_len = 32, 512


class Model(torch.nn.Module):
    def __init__(self):
        super().__init__()
        self.encoder = BertModel(BertConfig(use_cache=False), add_pooling_layer=False)

    def forward(self, input_ids, attention_mask):
        hidden = self.encoder(input_ids, attention_mask=attention_mask).last_hidden_state
        weights = attention_mask[..., None].to(hidden.dtype)
        return torch.nn.functional.normalize((hidden * weights).sum(1) / weights.sum(1).clamp(min=1))


def get_inputs():
    """A batch is padded to its longest text. The others take any length up to that, each as often."""
    lengths = torch.randint(1, seq_len + 1, (batch_size, 1))
    lengths[0] = seq_len
    tokens = torch.randint(30000, (batch_size, seq_len))
    return {"input_ids": tokens, "attention_mask": (torch.arange(seq_len) < lengths).long()}
