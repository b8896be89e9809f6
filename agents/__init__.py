"""The five roles: the playbook and the LLM agents."""
