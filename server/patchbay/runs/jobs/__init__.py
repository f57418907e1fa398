"""The daily jobs: reviewing what is uncommitted, writing a commit message, and resolving a merge conflict."""
