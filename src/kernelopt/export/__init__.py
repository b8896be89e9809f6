"""A finished run as one KernelBench-style file that needs only torch and triton."""
