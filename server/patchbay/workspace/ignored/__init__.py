"""The files that git ignores and a project's commands need: dependencies, build products and included files."""
