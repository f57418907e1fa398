"""The `patchbay` program: arguments in, tables and diffs out."""
