"""Faults of a check that no change to the code can mend: it cannot run, lacks something, or tests an old build."""

from __future__ import annotations

import json
import os
import re
from collections.abc import Iterator
from contextlib import suppress
from itertools import islice
from pathlib import Path

from patchbay.errors import Problem, Remedy
from patchbay.process.platform.programs import shell_argv
from patchbay.process.secrets import without_secrets
from patchbay.settings.model import CheckSettings
from patchbay.workspace.check_folder import CheckFolder
from patchbay.workspace.launcher import shell_words
from patchbay.workspace.patterns import literal
from patchbay.workspace.sandbox.hidden import is_database, is_socket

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
    r"|connect\w* to .{0,40}\bsocket\b|connect ENOENT"  # Its path may be masked.
    r"|Failed to connect to|Could not connect to|\b(?:ENOTFOUND|EAI_AGAIN|ENETUNREACH|ECONNREFUSED)\b",
    re.IGNORECASE,
)
_READ_ONLY = re.compile(r"Read-only file system|\bEROFS\b", re.IGNORECASE)
_DENIED = re.compile(r"Permission denied|\bEACCES\b", re.IGNORECASE)
_NOT_PERMITTED = re.compile(r"Operation not permitted|\bEPERM\b", re.IGNORECASE)
_VARIABLE_SET = re.compile(rb"(?m)^\s*(?:export\s+)?([A-Z][A-Z0-9_]{3,})\s*=")
_ABOUT_A_VARIABLE = re.compile(
    r"KeyError|env|not (?:set|found|defined)|unset|unbound|undefined|missing|required|must be|None", re.IGNORECASE
)
_SOCKET = re.compile(r"(?:/var)?/(?:run|tmp)/[^\s'\"`:,()]+")
_MOST_NAMED = 3
_MOST_LOOKED_FOR = 200


def obstacles(status: int | None, output: str, verify: CheckSettings, folder: CheckFolder) -> list[Problem]:
    """Each names its cause and the way on. Two checks that fail for the same cause give equal problems."""
    if status == 0:
        return _unbuilt(folder)
    withheld = [
        *islice(_variables(output, verify, folder), _MOST_NAMED),
        *islice(_files(output, verify, folder), _MOST_NAMED),
    ]
    # Variables and a missing file may both point to one .env.
    problems = list({ascii(problem.remedies): problem for problem in withheld}.values())
    problems += _refusals(output, verify, folder.sandbox) if folder.sandbox else ()
    if refused := ", ".join(folder.refused_links[:_MOST_NAMED]):
        message = f"The check lacks {refused}, as the system refused to link that. Turn on Windows' Developer Mode."
        problems.append(Problem("check_cannot_run", message))
    nothing_to_run = _NOTHING_TO_RUN.search(output)
    if status in _SHELL_CANNOT_RUN or nothing_to_run:
        cause = nothing_to_run[0] if nothing_to_run else output.strip().rpartition("\n")[2]
        message = f"The check cannot run ({cause[:300]}). Install what it lacks, or correct verify.command."
        problems.append(Problem("check_cannot_run", message))
    return problems


def _withheld(cause: str, title: str, setting: str, value: bool | list[str]) -> Problem:
    listed = ", ".join(json.dumps(name, ensure_ascii=False) for name in value) if isinstance(value, list) else ""
    step = f"Add {listed} to `{setting}`." if listed else f"Set `{setting} = true`."
    return Problem("withheld", f"{cause} {step}", (Remedy(title, "patchbay.check", {"allow": {setting: value}}),))


def _unbuilt(folder: CheckFolder) -> list[Problem]:
    if not (sources := folder.unbuilt()):
        return []
    message = (
        f"The check did not compile {', '.join(sources[:_MOST_NAMED])}, so it may have tested an earlier build. "
        "Put the build in verify.command or verify.setup."
    )
    return [Problem("tests_prove_nothing", message)]


def _refusals(output: str, verify: CheckSettings, sandbox: str) -> Iterator[Problem]:
    sockets = [path for path in _SOCKET.findall(output)[:_MOST_LOOKED_FOR] if is_socket(path)]
    if sandbox == "seatbelt" and "sandbox_apply" in output:
        message = (
            "The check starts a sandbox of its own, which cannot be inside ours. For Swift, add --disable-sandbox."
        )
        yield Problem("withheld", message)
        return
    is_refused = sandbox == "seatbelt" and _NOT_PERMITTED.search(output)
    if sandbox == "landlock":  # It withholds no network.
        is_refused = _DENIED.search(output)
    elif not verify.network and (sockets or is_refused or _NO_NETWORK.search(output)):
        cause = "The check seems to need the network, or a server on this machine, and the sandbox withholds both."
        yield _withheld(cause, "Give the check the network", "verify.network", True)
    elif hidden := [path for path in sockets if not is_database(path)]:
        message = f'The sandbox hides {hidden[0]}. Name it in verify.command, or set `sandbox` to "none".'
        yield Problem("withheld", message)
    if is_refused or _READ_ONLY.search(output):
        message = "The check seems to write outside the project, which the sandbox forbids. Add it to `allow.write`."
        yield Problem("withheld", message)


def _variables(output: str, verify: CheckSettings, folder: CheckFolder) -> Iterator[Problem]:
    words = set(re.findall(r"\w+", f"{output} {verify.command}"))
    if names := sorted(words & (os.environ.keys() - without_secrets(os.environ).keys() - {*verify.env})):
        cause = f"The check did not get {', '.join(names)}, as that looks like a credential."
        yield _withheld(cause, f"Give the check {', '.join(names)}", "verify.env", names)
    # A name such as DEBUG is in many a log, and would cost each failure its repair.
    complaints = " ".join(filter(_ABOUT_A_VARIABLE.search, output.splitlines()))
    words = {*re.findall(r"\w+", complaints), *re.findall(r"\$\{?(\w+)", str(verify.command))}
    for file in (path for path in folder.excluded_files() if os.path.basename(path).startswith(".env")):
        with suppress(OSError):
            defined = {name.decode() for name in _VARIABLE_SET.findall((folder.root / file).read_bytes())}
            if names := sorted(words & (defined - os.environ.keys())):
                yield _missing(f"{', '.join(names)} is set in {file}", file, folder)


def _files(output: str, verify: CheckSettings, folder: CheckFolder) -> Iterator[Problem]:
    """A command that names a secret file may fail without a word, as `test -f .env` does."""
    words = [word for line in (verify.setup, verify.command) if line for word in shell_words(shell_argv(line))]
    named = [path for path in map(_plain, words) if not _is_outside(path) and folder.exclusions.forbids(path)]
    # A test of a public fixture may only assert what it should have read, and mention its name.
    mentioned = {word.rstrip(".") for word in re.findall(r"[\w.-]+", output)}
    fixtures = (path for path in folder.excluded_files() if os.path.basename(path) in mentioned)
    named += filter(folder.exclusions.can_lift, islice(fixtures, _MOST_LOOKED_FOR))
    for path in islice(dict.fromkeys([*named, *_missed_paths(output, folder.root, folder.path)]), _MOST_LOOKED_FOR):
        if not _is_outside(path):
            if ".git" not in path.split("/") and folder.lacks(path):
                yield _missing(f"The check misses {path}", path, folder)
        elif folder.lacks_outside(path):
            place = os.path.normpath(folder.root / path)
            step = "Add it to `allow.read`." if folder.sandbox else "Have the check use that full path."
            yield Problem("withheld", f"The check misses {place}, which it cannot see outside the project. {step}")


def _missing(cause: str, path: str, folder: CheckFolder) -> Problem:
    """Only what is public or merely ignored is offered to agents too."""
    exclusions, is_folder = folder.exclusions, (folder.root / path).is_dir()
    if exclusions.can_lift(path):
        cause += ", which git tracks, but which is excluded as its name is that of a secret."
        return _withheld(cause, f"Let agents and the check read {path}", "include", [path])
    if exclusions.forbids(path, is_folder):
        cause += ", which `exclude`, its defaults or .patchbayignore keep from agents."
    elif exclusions.ignores(path, is_folder):
        pattern = literal(path).removeprefix("/" if "/" in path else "")
        return _withheld(f"{cause}, which git ignores.", f"Let agents and the check read {path}", "include", [pattern])
    else:
        cause += ", which is left out of copies."
    return _withheld(cause, f"Give the check {path}", "verify.files", [path])


def _missed_paths(output: str, *roots: Path) -> Iterator[str]:
    for module in _MODULE.findall(output):
        stem = module.replace(".", "/")
        yield from (f"{folder}{stem}{ending}" for folder in ("", "src/") for ending in (".py", ""))
    for line in filter(_MISSING.search, output.splitlines()):
        for root in roots:
            line = line.replace(f"{root}{os.sep}", "")
        for word in [*re.findall(r"""['"`]([^'"`]+)['"`]""", line), *re.findall(r"""[^\s'"`:,()]+""", line)]:
            if (path := _plain(word)) != ".":
                yield path


def _plain(word: str) -> str:
    return os.path.normpath(word).replace(os.sep, "/")


def _is_outside(path: str) -> bool:
    return os.path.isabs(path) or path.startswith("..")
