"""Typed settings from every source, trust, and where Patchbay keeps its files."""
