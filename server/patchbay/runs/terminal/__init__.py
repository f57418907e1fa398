"""An agent's own terminal interface, at work in a copy. Each of its turns is a run."""
