"""Triton kernels that the playbook builds patches from. Each needs only torch and triton."""
