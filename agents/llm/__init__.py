"""The five roles as LLM agents."""

from kernelopt.agents.llm.roles import LLMRoles, connect

__all__ = ["LLMRoles", "connect"]
