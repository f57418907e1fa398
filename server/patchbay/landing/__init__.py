"""Proposals as hunks, and putting them into the editor's present text."""
