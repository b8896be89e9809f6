"""Triton's interpreter, and the parts from which `tools/triton_compile.py` compiles without a GPU."""
