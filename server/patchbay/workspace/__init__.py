"""Private copies of a project, what stays out of them, and the sandbox around them."""
