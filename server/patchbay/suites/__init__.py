"""Tasks with hidden tests, and agents scored on them."""
