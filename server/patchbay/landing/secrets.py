"""Telling when a commit would get a secret that the user has typed into a change."""

from __future__ import annotations

import re
from collections import Counter
from collections.abc import Iterable, Iterator, Mapping
from functools import cache

from patchbay.landing.lineage import comparable_lines
from patchbay.process.secrets import Redactor
from patchbay.records import FileChange, FileState
from patchbay.text.layout import words

# A password has no shape, so it is known by the name that it is given to. One that a template fills in is none.
_NAME = r"(?i:pass(?:word|wd|phrase)|_pass|_pwd|secret|token|credentials?|(?:api|access|private|secret|auth)[_-]?key)"
_GIVEN = r"""["'\]]{0,2}(?:: ?\w+)?[ \t]*(?::=|=>|[:=]|,(?<=["'],))[ \t]*"""
_STRING = r"""[bru]?(?P<quote>["'`])(?![$<{%])(?:(?!(?P=quote)).){3}"""
_RANDOM = r"""["'`]?(?=[\w+/-]{0,20}\d[A-Za-z])[\w+/-]{20}"""
_QUOTED = re.compile(rf"{_NAME}{_GIVEN}{_STRING}|(?i:key|auth){_GIVEN}{_RANDOM}|<{_NAME}>[^\s<${{]{{4,}}<")
# In code, a value without quotes is a name or a type.
_BARE = re.compile(rf"""{_NAME}[ \t]*[:=][ \t]*(?!(?i:true|false|null|none)\b)[^\s"'$<{{(\[%!*&#]\S{{3}}""")
_SETTINGS_FILE = re.compile(r"(?i)(\.(ya?ml|ini|cfg|conf|cnf|properties|sh|md|txt)|(^|/)\.?[^./]+|\.env(\.\w+)?)$")


class SecretFinder:
    """`amendments` are the user's edits to proposals. They land with the agent's text, but are the user's."""

    def __init__(self, env: Mapping[str, str], amendments: Iterable[FileChange] = ()) -> None:
        self._redact, self._amended = Redactor(env), _words_added_by(amendments)

    def is_in(self, path: str, text: str) -> bool:
        is_named = _QUOTED.search(text) or (_SETTINGS_FILE.search(path) and _BARE.search(text))
        return bool(is_named) or self._redact(text) != text

    def added_by(self, changes: Iterable[FileChange], landed: Iterable[FileChange]) -> Iterator[str]:
        """The files to which the changes add one that neither the file held nor those landings brought."""
        brought = cache(lambda: _words_added_by(landed) - self._amended)
        for change in changes:
            new_lines = set(comparable_lines(change.after)).difference(comparable_lines(change.before))
            suspects = set(words([line for line in new_lines if self.is_in(change.path, line)]))
            if suspects and suspects - brought() - _words(change.before).keys():
                yield change.path


def _words_added_by(changes: Iterable[FileChange]) -> set[str]:
    return {word for change in changes for word in _words(change.after) - _words(change.before)}


def _words(state: FileState | None) -> Counter[str]:
    return Counter(words(comparable_lines(state)))
