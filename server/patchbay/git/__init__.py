"""Running git, reading the user's repository, committing in it, and writing repositories of Patchbay's own."""
