"""Claude Code. Start at program.py."""
