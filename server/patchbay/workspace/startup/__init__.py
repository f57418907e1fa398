"""What a project's own Python runs at start-up in a copy that is not mounted over the project."""
