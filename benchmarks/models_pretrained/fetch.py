"""Downloads the weights and gathers the inputs of this folder's models, so that they run without a network.

    python benchmarks/models_pretrained/fetch.py
    kernelopt bench --models benchmarks/models_pretrained --effort quick

It needs timm, transformers and scikit-learn, which ships the two photographs. The text is Python's reference.
"""

import argparse
from pathlib import Path
from pydoc_data.topics import topics

import numpy as np
import timm
import torch
from sklearn.datasets import load_sample_images
from transformers import AutoTokenizer, GPT2Model

GPT2 = "openai-community/gpt2"
# Its activations of over 2000 arise in the third layer.
LAYERS = 3
POSITIONS = 128


def save(name, state, examples, half):
    arrays = {key: (each.half() if half and each.dim() > 1 else each).numpy() for key, each in state.items()}
    path = Path(__file__).with_name(f"{name}.npz")
    np.savez_compressed(path, examples=examples, **arrays)
    print(f"{path}: {path.stat().st_size / 2**20:.1f} MiB")


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("--half", action="store_true", help="round matrices to float16, for half the size")
    half = parser.parse_args().half
    resnet = timm.create_model("resnet18.a1_in1k", pretrained=True)
    save("resnet18", resnet.state_dict(), np.stack(load_sample_images().images), half)

    text = " ".join(topics["execmodel"].split())
    tokens = AutoTokenizer.from_pretrained(GPT2)(text, truncation=True, max_length=512)["input_ids"]
    used, renumbered = torch.tensor(tokens).unique(return_inverse=True)
    state = GPT2Model.from_pretrained(GPT2, n_layer=LAYERS).state_dict()
    state |= {"wte.weight": state["wte.weight"][used], "wpe.weight": state["wpe.weight"][:POSITIONS]}
    save("gpt2", state, renumbered.numpy(), half)


if __name__ == "__main__":
    main()
