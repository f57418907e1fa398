"""Codex. Start at program.py."""
