"""Deterministic rules and tuned kernels behind the five roles."""
