"""XLM-R base as a sentence encoder, on padded batches with mean pooling, with random weights."""

import torch
from torch import nn
from transformers import XLMRobertaConfig, XLMRobertaModel

batch_size, seq_len = 32, 512


class Model(nn.Module):
    def __init__(self):
        super().__init__()
        config = XLMRobertaConfig(
            vocab_size=250002,
            max_position_embeddings=514,
            type_vocab_size=1,
            layer_norm_eps=1e-5,
            use_cache=False,
        )
        self.encoder = XLMRobertaModel(config, add_pooling_layer=False)

    def forward(self, input_ids, attention_mask):
        hidden = self.encoder(input_ids=input_ids, attention_mask=attention_mask).last_hidden_state
        mask = attention_mask[..., None].to(hidden.dtype)
        return nn.functional.normalize((hidden * mask).sum(1) / mask.sum(1).clamp(min=1e-9), dim=-1)


def get_inputs():
    lengths = torch.randint(max(1, seq_len // 8), seq_len + 1, (batch_size, 1))
    # A tokenizer pads to the longest text, with token 1.
    lengths[0] = seq_len
    mask = torch.arange(seq_len) < lengths
    tokens = torch.randint(4, 250000, (batch_size, seq_len))
    return {"input_ids": tokens.where(mask, 1), "attention_mask": mask.long()}
