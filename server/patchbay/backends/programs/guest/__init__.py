"""Scripts that run in an agent's own Python, where Patchbay is not installed. They import nothing of ours."""
