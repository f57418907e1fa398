"""Jupyter notebooks, which are shown and merged as the text of their cells. Start at notebook.py."""
