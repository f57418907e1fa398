"""Coding agents behind one interface and a lazy registry."""
