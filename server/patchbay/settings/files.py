"""Read a TOML or YAML file as people and their editors save them."""

import re
import tomllib
from pathlib import Path
from typing import Any

from patchbay import limits
from patchbay.errors import PatchbayError
from patchbay.text.encoding import decode, unicode_text

SUFFIXES = (".toml", ".yaml", ".yml")

# Strings and comments. One that is never closed runs to its end, so that the search is linear.
_TOML_TEXTS = re.compile(
    r'"""(?:\\.|"(?!"")|[^"\\])*+"{0,5}|"(?:\\.|[^"\\\n])*+"?' r"|'''.*?(?:'{3,5}|\Z)|'[^'\n]*+'?|#[^\n]*", re.DOTALL
)
_DEEP_KEY = re.compile(r"(?:\.[\w \t-]*+){32}")
ODD_SPACE = r"[\xa0\u200b\u202f\ufeff]"
_LIKELY_CAUSES = {
    r"[\u201c\u201d\u2018\u2019]": 'There are curly quotes: type straight ones (").',
    ODD_SPACE: "There is a no-break or invisible space: type a plain one.",
    r'"[A-Za-z]:\\': "Put a Windows path in single quotes, where a backslash is no escape.",
    r"(?m)^\s*(//|;)": "A comment starts with #.",
    r"(?m)^```": "Remove the Markdown fence (```) around the text.",
}


def read_document(path: Path) -> dict[str, Any]:
    """The file's top-level table. A fault is a PatchbayError that names the file and, where it can, the line."""
    suffix = path.suffix.lower()
    if suffix not in SUFFIXES:
        raise PatchbayError(f"{path} is neither TOML nor YAML. Its name must end in {', '.join(SUFFIXES)}.")
    text = _read_text(path)
    try:
        document = _load_toml(text, path) if suffix == ".toml" else _load_yaml(text, path)
    except RecursionError:
        raise PatchbayError(f"{path} is nested too deeply to read.") from None
    except ValueError as error:
        language = "TOML" if suffix == ".toml" else "YAML"
        raise PatchbayError(f"{path} is not valid {language}: {error}. {_advice(text, str(error))}") from None
    if document is None:
        return {}
    if not isinstance(document, dict):
        raise PatchbayError(f"{path} must hold keys and values, each written `key: value`.")
    return document


def _load_toml(text: str, path: Path) -> Any:
    """tomllib takes memory quadratic in the parts of a dotted key, and a kilobyte for each part in any case."""
    outline = _TOML_TEXTS.sub("", text)
    if _DEEP_KEY.search(outline):
        raise RecursionError
    if sum(map(outline.count, ".=[,")) > limits.DOCUMENT_VALUES:
        raise _too_many_values(path)
    return tomllib.loads(text)


def _load_yaml(text: str, path: Path) -> Any:
    from patchbay.settings.yaml_reader import TooManyValues, load_yaml

    try:
        return load_yaml(text)
    except TooManyValues:
        raise _too_many_values(path) from None


def _too_many_values(path: Path) -> PatchbayError:
    return PatchbayError(
        f"{path} is past the limit of {limits.DOCUMENT_VALUES:,} keys and values, or of "
        f"{limits.DOCUMENT_BYTES // limits.MIB} MiB with its aliases written out. Make it smaller."
    )


def _read_text(path: Path) -> str:
    try:
        if path.exists() and not path.is_file():  # Opening a pipe would wait for ever.
            raise PatchbayError(f"{path} is not a regular file.")
        with path.open("rb") as file:
            data = file.read(limits.DOCUMENT_BYTES + 1)
    except OSError as error:
        raise PatchbayError(f"Cannot read {path}: {error.strerror}.") from None
    if len(data) > limits.DOCUMENT_BYTES:
        raise PatchbayError(f"{path} is larger than the limit of {limits.DOCUMENT_BYTES // limits.MIB} MiB.")
    if decode(data) is None:
        raise PatchbayError(f"{path} is binary, or UTF-16 without a byte-order mark. Save it as UTF-8.")
    try:
        text = unicode_text(data)
    except UnicodeDecodeError as error:
        line = error.object.count(b"\n", 0, error.start) + 1
        raise PatchbayError(f"{path} is not in {error.encoding.upper()} (at line {line}). Save it as UTF-8.") from None
    return re.sub(r"\r+\n|\r", "\n", text.lstrip("\ufeff").removesuffix("\x1a"))


def _advice(text: str, complaint: str) -> str:
    """The next step. It never quotes the line, which may hold a key."""
    lines = text.split("\n")
    place = re.search(r"at line (\d+)", complaint)
    last = int(place[1]) if place else len(lines)
    near = "\n".join(lines[max(last - 2, 0) : last])  # A parser often notices one line late.
    return next((advice for sign, advice in _LIKELY_CAUSES.items() if re.search(sign, near)), "Correct it there.")
