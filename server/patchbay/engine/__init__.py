"""One background process for a project, which has its runs, and the way to it from editors and terminals."""
