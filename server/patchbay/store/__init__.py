"""Runs, proposals and landings on disk."""
