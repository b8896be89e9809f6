"""The four gates and their subgraph."""
