"""The files that git ignores and a project's commands need: dependencies, build products and included files.

`kinds.py` tells which those are, and `placements.py` puts one into a copy. `installed.py` and `products.py` decide when
it is renewed. The rest of Patchbay calls `ignored_files.py`.
"""
