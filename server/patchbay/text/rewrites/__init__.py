"""A model's new version of some code, made into an edit of the file that loses nothing unasked."""
