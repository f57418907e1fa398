"""Agents that are programs of their own: one small file each, on a shared base."""
