"""Gemma-3-1B's prefill of 4,096 tokens, with random weights. Five layers in six attend to a window."""

import torch
from transformers import Gemma3ForCausalLM, Gemma3TextConfig

batch_size, seq_len = 1, 4096


def Model():
    config = Gemma3TextConfig(
        vocab_size=262144,
        hidden_size=1152,
        intermediate_size=6912,
        num_hidden_layers=26,
        num_attention_heads=4,
        num_key_value_heads=1,
        head_dim=256,
        sliding_window=512,
        use_cache=False,
    )
    return Gemma3ForCausalLM(config)


def get_inputs():
    tokens = torch.randint(260000, (batch_size, seq_len))
    return {"input_ids": tokens, "attention_mask": torch.ones_like(tokens), "logits_to_keep": 1}
