"""Read, edit, write, search and shell, confined to a workspace."""
