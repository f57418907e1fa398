"""Backends that call a model directly. They share one tool loop, and differ only in how they ask."""
