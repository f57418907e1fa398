"""Read a TOML or YAML file as people and their editors save them."""

import codecs
import re
import tomllib
from pathlib import Path
from typing import Any

from patchbay import limits
from patchbay.errors import PatchbayError

SUFFIXES = (".toml", ".yaml", ".yml")

# UTF-32's little-endian mark begins with UTF-16's, so it comes first.
_MARKS = {
    codecs.BOM_UTF32_LE: "utf-32",
    codecs.BOM_UTF32_BE: "utf-32",
    codecs.BOM_UTF16_LE: "utf-16",
    codecs.BOM_UTF16_BE: "utf-16",
}
_LIKELY_CAUSES = {
    r"[\u201c\u201d\u2018\u2019]": 'There are curly quotes: type straight ones (").',
    r"[\xa0\u200b\u202f\ufeff]": "There is a no-break or invisible space: type a plain one.",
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
        document = tomllib.loads(text) if suffix == ".toml" else _load_yaml(text)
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


def _load_yaml(text: str) -> Any:
    from patchbay.settings.yaml_reader import load_yaml

    return load_yaml(text)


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
    encoding = next((name for mark, name in _MARKS.items() if data.startswith(mark)), "utf-8")
    try:
        text = data.decode(encoding)
    except UnicodeDecodeError as error:
        line = data.count(b"\n", 0, error.start) + 1
        raise PatchbayError(f"{path} is not in {encoding.upper()} (at line {line}). Save it as UTF-8.") from None
    if "\0" in text:
        raise PatchbayError(f"{path} is binary, or UTF-16 without a byte-order mark. Save it as UTF-8.")
    return re.sub(r"\r+\n|\r", "\n", text.lstrip("\ufeff").removesuffix("\x1a"))


def _advice(text: str, complaint: str) -> str:
    """The next step. It never quotes the line, which may hold a key."""
    lines = text.split("\n")
    place = re.search(r"at line (\d+)", complaint)
    last = int(place[1]) if place else len(lines)
    near = "\n".join(lines[max(last - 2, 0) : last])  # A parser often notices one line late.
    return next((advice for sign, advice in _LIKELY_CAUSES.items() if re.search(sign, near)), "Correct it there.")
