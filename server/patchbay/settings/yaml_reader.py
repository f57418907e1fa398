"""YAML without its silent surprises. It is a module of its own so that PyYAML loads only when it is needed."""

import re
from collections.abc import Hashable
from typing import Any

import yaml

from patchbay import limits

_PLAIN_INTEGER = re.compile(r"[-+]?(0|[1-9][0-9_]*)")
_CURLY_QUOTED = re.compile("\u201c[^\u201c\u201d]*\u201d|\u2018[^\u2018\u2019]*\u2019")
_FALSE_SPACES = "\xa0\u200b\u202f\ufeff"
_ENTRY_WITH_A_FALSE_SPACE = re.compile(rf"(?:[\w.-]+:|-)[{_FALSE_SPACES}]")  # YAML takes it for one long word.


class TooManyValues(Exception):
    pass


class _Loader(yaml.SafeLoader):
    def __init__(self, stream: str) -> None:
        super().__init__(stream)
        # Values and characters, as if each alias were written out: thirty short lines can stand for a billion values.
        self._total = (0, 0)
        self._sizes: dict[yaml.Node | None, tuple[int, int]] = {}

    def compose_node(self, parent: yaml.Node | None, index: yaml.Node | int | None) -> yaml.Node:
        event = self.peek_event()  # type: ignore[no-untyped-call]
        if getattr(event, "tag", None):  # `!keep` is meant as a pattern, and nothing here needs a tag.
            raise _fault("a value that starts with ! must be in quotes", event)
        values, characters = self._total
        node = super().compose_node(parent, index)
        if not isinstance(event, yaml.AliasEvent):
            own = len(getattr(event, "value", ""))
            self._sizes[node] = (self._total[0] - values + 1, self._total[1] - characters + own)
        elif node not in self._sizes:
            raise _fault("a table contains itself", node)
        self._total = (values + self._sizes[node][0], characters + self._sizes[node][1])
        if self._total[0] > limits.DOCUMENT_VALUES or self._total[1] > limits.DOCUMENT_BYTES:
            raise TooManyValues
        return node

    def compose_mapping_node(self, anchor: Any) -> yaml.MappingNode:
        node = super().compose_mapping_node(anchor)
        seen: set[Hashable] = set()
        for key, _ in node.value:
            if not isinstance(key, yaml.ScalarNode):
                raise _fault("a key must be text; put a value that holds {braces} in quotes", key)
            if key.value in seen:
                raise _fault(f"the key {key.value!r} appears twice", key)
            if key.value != "<<":
                seen.add(key.value)
                key.tag = self.DEFAULT_SCALAR_TAG  # `on:` and `2:` are names.
        return node

    def text(self, node: yaml.ScalarNode) -> str:
        value: str = node.value
        is_padded = value != value.strip(_FALSE_SPACES) or _ENTRY_WITH_A_FALSE_SPACE.match(value)
        if node.style is None and (_CURLY_QUOTED.fullmatch(value) or is_padded):
            raise _fault("a character only looks like a quote or a space", node)
        return value

    def integer(self, node: yaml.ScalarNode) -> int | str:
        """`010` and `1:30` stay text, where YAML 1.1 would make them 8 and 90."""
        return self.construct_yaml_int(node) if _PLAIN_INTEGER.fullmatch(node.value) else self.text(node)

    def fraction(self, node: yaml.ScalarNode) -> float | str:
        return self.text(node) if ":" in node.value else self.construct_yaml_float(node)


_Loader.add_constructor("tag:yaml.org,2002:str", _Loader.text)
_Loader.add_constructor("tag:yaml.org,2002:timestamp", _Loader.text)
_Loader.add_constructor("tag:yaml.org,2002:value", _Loader.text)
_Loader.add_constructor("tag:yaml.org,2002:int", _Loader.integer)
_Loader.add_constructor("tag:yaml.org,2002:float", _Loader.fraction)


def load_yaml(text: str) -> Any:
    """The one document in `text`, or None. A fault is a ValueError, worded as tomllib words its own."""
    try:
        documents = [document for document in yaml.load_all(text, _Loader) if document is not None]
    except yaml.MarkedYAMLError as error:
        raise ValueError(_explain(error)) from None
    except yaml.reader.ReaderError as error:
        line = text.count("\n", 0, error.position) + 1
        raise ValueError(f"a control character (at line {line})") from None
    if len(documents) > 1:
        raise ValueError("it holds several documents; remove the --- between them")
    return documents[0] if documents else None


def _fault(problem: str, node: yaml.Node) -> yaml.MarkedYAMLError:
    return yaml.MarkedYAMLError(problem=problem, problem_mark=node.start_mark)


def _explain(error: yaml.MarkedYAMLError) -> str:
    problem = error.problem or "unreadable"
    if "'\\t'" in problem:
        problem = "a tab, where YAML takes only spaces"
    elif "alias" in f"{error.context} {problem}":
        problem = "a value that starts with * must be in quotes"
    mark = error.problem_mark
    return f"{problem} (at line {mark.line + 1}, column {mark.column + 1})" if mark else problem
