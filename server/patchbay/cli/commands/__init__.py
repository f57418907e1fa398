"""One module a command: `arguments(parser)` and `run(args)`. Its docstring is its help."""
