"""What judges a change before the user sees it: the project's check, and a reviewing model."""
