"""All that a front end can ask of Patchbay, and the words in which it reports the result."""
