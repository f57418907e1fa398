"""Finishing: the commits that take a session onto the user's branch. Start at finish.py."""
