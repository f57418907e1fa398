"""Faults of a check that no change to the code can mend: it cannot run, lacks something, or tests an old build."""

from __future__ import annotations

import os
import re
from collections.abc import Iterator
from contextlib import suppress
from itertools import islice
from pathlib import Path

from patchbay.errors import Problem
from patchbay.process.secrets import without_secrets
from patchbay.runs.checking.check import CheckResult, check_line
from patchbay.settings.model import CheckSettings
from patchbay.workspace.copy import Copy

_SHELL_CANNOT_RUN = (126, 127)
_NOTHING_TO_RUN = re.compile(
    r"^\S*python[\d.]*: No module named .*|Missing script: .*|No rule to make target .(?:test|check)\b.*"
    r"|^make.*\] Error 12[67]$|^error: no such (?:sub)?command.*"
    r"|^.* is not recognized as an internal or external command",
    re.MULTILINE,
)
_MISSING = re.compile(
    r"no such file|not found|notfound|ENOENT|can(?:no|')t (?:open|find|read|load|stat)|could not (?:open|find|read)"
    r"|couldn't read|does not exist|unable to (?:open|read)",
    re.IGNORECASE,
)
_MODULE = re.compile(r"No module named '([\w.]+)'")
_NO_NETWORK = re.compile(
    r"Temporary failure in name resolution|Name or service not known|nodename nor servname"
    r"|Could(?: not|n't) resolve host"
    r"|Network is unreachable|Connection refused|failed to lookup address|dial (?:tcp|udp)|UnknownHostException"
    r"|Failed to connect to|Could not connect to|\b(?:ENOTFOUND|EAI_AGAIN|ENETUNREACH|ECONNREFUSED)\b",
    re.IGNORECASE,
)
_READ_ONLY = re.compile(r"Read-only file system|\bEROFS\b", re.IGNORECASE)
_NOT_PERMITTED = re.compile(r"Operation not permitted|\bEPERM\b", re.IGNORECASE)
_VARIABLE_SET = re.compile(rb"(?m)^\s*(?:export\s+)?([A-Z][A-Z0-9_]{3,})\s*=")
_MOST_NAMED = 3
_MOST_LOOKED_FOR = 200


def obstacles(result: CheckResult, verify: CheckSettings, copy: Copy) -> list[Problem]:
    """Each names its cause and the way on. Two runs that fail for the same cause give equal problems."""
    if result.passed:
        return _unbuilt(copy)
    withheld = [*_variables(result.output, verify, copy), *islice(_files(result.output, copy), _MOST_NAMED)]
    if copy.sandbox and not verify.network and _NO_NETWORK.search(result.output):
        withheld.append(
            "The check seems to need the network, or a server on this machine, and the sandbox withholds both. "
            "Set verify.network to true."
        )
    if copy.sandbox and _READ_ONLY.search(result.output):
        withheld.append('The check writes outside the project, which the sandbox forbids. Set `sandbox` to "none".')
    if copy.sandbox == "seatbelt" and _NOT_PERMITTED.search(result.output):
        withheld.append(
            "The sandbox refused the check something. For a connection, even to a server that the tests start, "
            'set verify.network to true. For a write outside the project, set `sandbox` to "none".'
        )
    problems = [Problem("withheld", message) for message in withheld]
    nothing_to_run = _NOTHING_TO_RUN.search(result.output)
    if result.status in _SHELL_CANNOT_RUN or nothing_to_run:
        cause = nothing_to_run[0] if nothing_to_run else result.output.strip().rpartition("\n")[2]
        message = f"The check cannot run ({cause[:300]}). Install what it lacks, or correct verify.command."
        problems.append(Problem("check_cannot_run", message))
    return problems


def failure_before(copy: Copy) -> Problem:
    """Some tools, such as Express, refuse a file if any folder above it is hidden. No output would show that cause."""
    message = "The check already failed before this change."
    if hidden := [name for name in copy.visible_folder().parts if name.startswith(".") and name not in copy.root.parts]:
        message += (
            f" If it passes in your terminal, it may mind that the copy lies in the hidden folder {hidden[0]}. "
            "Use the bubblewrap sandbox, or set XDG_CACHE_HOME to a path without a dot."
        )
    return Problem("check_failed_before", message)


def _unbuilt(copy: Copy) -> list[Problem]:
    if not (sources := copy.unbuilt()):
        return []
    message = (
        f"The check did not compile {', '.join(sources[:_MOST_NAMED])}, so it may have tested an earlier build. "
        "Put the build in verify.command or verify.setup."
    )
    return [Problem("tests_prove_nothing", message)]


def _variables(output: str, verify: CheckSettings, copy: Copy) -> Iterator[str]:
    words = set(re.findall(r"\w+", f"{output} {check_line(verify)}"))
    if names := sorted(words & (os.environ.keys() - without_secrets(os.environ).keys() - {*verify.env})):
        yield f"The check did not get {', '.join(names)}, as that looks like a credential. List it in verify.env."
    for file in (name for name in (".env", ".env.local", ".env.test") if copy.exclusions.forbids(name)):
        with suppress(OSError):
            defined = {name.decode() for name in _VARIABLE_SET.findall((copy.root / file).read_bytes())}
            if names := sorted(words & (defined - os.environ.keys())):
                yield (
                    f"{', '.join(names)} is set in {file}, which is excluded from every copy. "
                    "Export it where Patchbay starts, and list it in verify.env."
                )


def _files(output: str, copy: Copy) -> Iterator[str]:
    """Those that the project has and the copy lacks."""
    folder = copy.folder()
    for path in islice(dict.fromkeys(_missed_paths(output, copy.root, folder)), _MOST_LOOKED_FOR):
        if not os.path.lexists(copy.root / path) or os.path.lexists(folder / path) or ".git" in path.split("/"):
            continue
        is_folder = (copy.root / path).is_dir()
        if copy.exclusions.forbids(path, is_folder):
            yield (
                f"The check misses {path}, which `exclude`, its defaults or .patchbayignore keep out of every copy. "
                "Remove your pattern for it, or give the check a stand-in under another name in verify.setup."
            )
        elif copy.exclusions.ignores(path, is_folder):
            yield f"The check misses {path}, which git ignores. List it in `include`, or in .worktreeinclude."


def _missed_paths(output: str, *roots: Path) -> Iterator[str]:
    for module in _MODULE.findall(output):
        stem = module.replace(".", "/")
        yield from (f"{folder}{stem}{ending}" for folder in ("", "src/") for ending in (".py", ""))
    for line in filter(_MISSING.search, output.splitlines()):
        for root in roots:
            line = line.replace(f"{root}{os.sep}", "")
        for word in [*re.findall(r"""['"`]([^'"`]+)['"`]""", line), *re.findall(r"""[^\s'"`:,()]+""", line)]:
            path = os.path.normpath(word).replace(os.sep, "/")
            if not (os.path.isabs(path) or path.startswith("..") or path == "."):
                yield path
