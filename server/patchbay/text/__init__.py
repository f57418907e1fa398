"""Pure functions on text and bytes: decoding, diff, merge and matching."""
