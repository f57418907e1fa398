"""The demo: a small project, and a tour through one run on it."""
