"""Many backends on one task: races, sequences and cooperation."""
