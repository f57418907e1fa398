"""When the macOS sandbox is trusted. A stand-in takes its parameters, so this says nothing about the profile."""

import sys

import pytest

from patchbay.errors import PatchbayError
from patchbay.workspace import sandbox
from patchbay.workspace.sandbox import seatbelt
from support.copies import confined, copy_of, need

STAND_IN = """#!{python}
import os, sys
end = sys.argv.index("--")
mounts = {{"HIDDEN": lambda p: ["--tmpfs", p] if os.path.isdir(p) else [], "READABLE": lambda p: ["--ro-bind", p, p],
          "WRITABLE": lambda p: ["--bind", p, p]}}
options = ["--bind" if {leak!r} == "WRITE" else "--ro-bind", "/", "/", "--dev", "/dev"]
options += [] if {leak!r} == "NETWORK" or "network-outbound" in sys.argv[2] else ["--unshare-net"]
for name, path in (word[2:].split("=", 1) for word in sys.argv[3:end]):
    assert '(param "%s")' % name in sys.argv[2] and path not in sys.argv[2]
    options += [] if name.startswith({leak!r}) else mounts[name.split("_")[0]](path)
os.execvp("bwrap", ["bwrap", *options, *sys.argv[end:]])
"""


@pytest.fixture
def on_a_mac(tmp_path, monkeypatch):
    need("bwrap", monkeypatch)
    monkeypatch.setattr(sandbox, "OWN_SANDBOXES", ["seatbelt"])
    monkeypatch.setattr(seatbelt, "PROGRAM", str(program := tmp_path / "sandbox-exec"))

    def with_leak(leak):
        program.write_text(STAND_IN.format(python=sys.executable, leak=leak))
        program.chmod(0o755)

    return with_leak


@pytest.mark.parametrize(
    ("leak", "cause"), [("WRITE", "write outside"), ("HIDDEN", "read a hidden"), ("NETWORK", "make a connection")]
)
def test_one_that_lets_anything_through_does_not_count(project, on_a_mac, leak, cause):
    on_a_mac(leak)
    assert not copy_of(project, sandbox="auto").confines("patchbay")
    with pytest.raises(PatchbayError, match=f"a command could {cause}"):
        copy_of(project, sandbox="seatbelt")


def test_one_that_passes_its_trial_confines_commands(project, home, on_a_mac):
    on_a_mac("nothing")
    project.commit({"a": "1"})
    project.write({".env": "secret"})
    with copy_of(project, sandbox="auto") as copy:
        assert copy.confines("patchbay") and not copy.confines("agent")
        assert confined(copy, 'echo 2 > a && touch "$TMPDIR/t" "$GOCACHE/c" && git diff --name-only').stdout == "a\n"
        assert confined(copy, ["cat", f"{project.root}/.env"]).status and confined(copy, ["touch", f"{home}/x"]).status
