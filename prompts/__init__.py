"""Prompt templates, one per role."""
