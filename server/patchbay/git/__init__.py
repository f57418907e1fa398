"""The user's repository and the commits that Patchbay makes in it."""
