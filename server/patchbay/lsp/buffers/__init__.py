"""The editor's text: keeping it in step, editing it, and proving that an edit arrived."""
