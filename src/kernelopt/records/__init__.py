"""Typed records that cross process and module boundaries. None of them imports torch."""
