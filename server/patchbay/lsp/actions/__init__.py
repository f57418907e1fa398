"""The code actions and lenses that are offered at a place."""
