"""The names that programs rely on, and the names by which a reader finds the way."""

import ast
import inspect
from collections import Counter
from operator import attrgetter
from pathlib import Path

import patchbay

RELEASED = Path(__file__).with_name("released-names.txt")


def test_every_released_name_still_takes_its_parameters_in_their_order():
    for name, *parameters in map(str.split, RELEASED.read_text().splitlines()[1:]):
        offered = attrgetter(name)(patchbay)
        if parameters:
            signature = inspect.signature(offered.__init__ if inspect.isclass(offered) else offered)
            assert [each for each in signature.parameters if each != "self"][: len(parameters)] == parameters, name


def test_no_class_name_is_defined_twice():
    trees = [ast.parse(file.read_bytes()) for file in Path(patchbay.__file__).parent.rglob("*.py")]
    names = Counter(node.name for tree in trees for node in ast.walk(tree) if isinstance(node, ast.ClassDef))
    assert [name for name, times in names.items() if times > 1] == []
