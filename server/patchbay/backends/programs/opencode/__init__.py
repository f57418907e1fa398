"""OpenCode. Start at program.py."""
