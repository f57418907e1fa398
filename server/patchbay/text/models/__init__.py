"""Text for models and from them: how files are quoted, and how replies become edits that lose nothing."""
