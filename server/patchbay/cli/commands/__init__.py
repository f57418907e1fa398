"""The commands, by topic. Each has `NAME_arguments(parser)` and `NAME_command(args)`, whose docstring is its help."""
