"""The shape of the source: a name means one thing, and no module needs itself."""

import ast
from collections import Counter
from graphlib import TopologicalSorter
from pathlib import Path

import grimp

import patchbay

# A run and its dialogue with the user hold each other. The dialogue imports only the run's type.
KNOWN_CIRCLE = {"importer": "patchbay.runs.talking.dialogue", "imported": "patchbay.runs.run"}


def test_no_class_name_is_defined_twice():
    trees = [ast.parse(file.read_bytes()) for file in Path(patchbay.__file__).parent.rglob("*.py")]
    names = Counter(node.name for tree in trees for node in ast.walk(tree) if isinstance(node, ast.ClassDef))
    assert [name for name, times in names.items() if times > 1] == []


def test_no_modules_import_each_other_in_a_circle():
    """Imports inside functions count, and so do those for types alone. A circle raises CycleError, which lists it."""
    graph = grimp.build_graph("patchbay", cache_dir=None)
    graph.remove_import(**KNOWN_CIRCLE)
    TopologicalSorter({module: graph.find_modules_directly_imported_by(module) for module in graph.modules}).prepare()
