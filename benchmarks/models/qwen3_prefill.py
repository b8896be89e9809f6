"""Qwen3-1.7B's prefill of 4,096 tokens, with random weights."""

import torch
from transformers import Qwen3Config, Qwen3ForCausalLM

batch_size, seq_len = 1, 4096


def Model():
    config = Qwen3Config(
        hidden_size=2048,
        intermediate_size=6144,
        num_hidden_layers=28,
        num_attention_heads=16,
        num_key_value_heads=8,
        head_dim=128,
        rope_parameters={"rope_type": "default", "rope_theta": 1e6},
        tie_word_embeddings=True,
        use_cache=False,
    )
    return Qwen3ForCausalLM(config)


def get_inputs():
    tokens = torch.randint(150000, (batch_size, seq_len))
    return {"input_ids": tokens, "attention_mask": torch.ones_like(tokens), "logits_to_keep": 1}
