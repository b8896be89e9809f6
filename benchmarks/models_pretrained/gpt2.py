"""The first layers of openai-community/gpt2 on English text."""

import torch
from _fetched import fetched
from transformers import GPT2Config, GPT2Model

batch_size, seq_len = 8, 128
state, text = fetched("gpt2")


def Model():
    sizes = {"vocab_size": len(state["wte.weight"]), "n_positions": len(state["wpe.weight"])}
    layers = sum(key.endswith("ln_1.weight") for key in state)
    model = GPT2Model(GPT2Config(n_layer=layers, use_cache=False, bos_token_id=0, eos_token_id=0, **sizes))
    model.load_state_dict(state)
    return model


def get_inputs():
    starts = torch.randint(len(text) - seq_len, (batch_size,)).tolist()
    return {"input_ids": torch.stack([text[start : start + seq_len] for start in starts])}
