"""How a terminal reaches the editors that are open on its project: each editor's server has a door."""
