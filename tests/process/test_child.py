"""Running a child: its streams, its status and the errors of starting it."""

import os
import socket
import sys

import pytest

from patchbay import limits
from patchbay.errors import Cancelled, PatchbayError
from patchbay.process.cancel import Cancel
from patchbay.process.child import Finished, ProgramNotFound, run_child, start_child
from patchbay.process.platform.programs import shell_argv


def run(command, **options):
    return run_child(shell_argv(command), **{"cwd": os.environ["HOME"], "env": os.environ, **options})


def test_streams_and_status():
    assert run("cat; echo oh >&2; exit 3", stdin=b"caf\xc3\xa9 \xff") == Finished(3, "café \ufffd", "oh\n")
    assert run("echo a; echo b >&2; echo c", merge_stderr=True) == Finished(0, "a\nb\nc\n", "")
    assert run("kill -9 $$").status == -9


def test_the_child_gets_only_the_given_variables_and_its_own_streams():
    variables = run(["/usr/bin/env"], env={"A": "é\n1"}).stdout
    assert variables.startswith("A=é\n1\nPATCHBAY_CHILD_") and variables.count("=") == 2
    probe = "import os; print([n for n in range(3, 64) if os.path.exists(f'/dev/fd/{n}')])"
    assert run([sys.executable, "-Sc", probe]).stdout == "[]\n"


def test_a_pipeline_ends_quietly_as_in_a_terminal():
    assert run("yes | head -1") == Finished(0, "y\n", "")


def test_large_input_and_output_do_not_block_and_the_end_is_kept():
    ended = run("tee /dev/stderr", stdin=b"x" * (2 * limits.OUTPUT_BYTES) + b"end")
    assert len(ended.stdout) == limits.OUTPUT_BYTES and ended.stdout.endswith("xend") and ended.stderr == ended.stdout
    assert run("exit 0", stdin=bytes(limits.MIB)).status == 0


def test_callbacks_get_whole_lines():
    lines = ["é" * 200_000 + "\n", "a\rb\x0c\r\n", "\n", "no end"]
    seen = []
    run("cat", stdin="".join(lines).encode(), on_stdout=seen.append)
    assert seen == lines


def test_a_child_that_ignores_the_polite_signal_still_times_out():
    ended = run("trap '' TERM; echo begun; sleep 60", timeout=0.3)
    assert ended.timed_out and ended.status < 0


def test_a_cancelled_run_starts_nothing(home):
    cancel = Cancel()
    cancel.stop()
    with pytest.raises(Cancelled):
        run("touch started", cancel=cancel)
    assert not (home / "started").exists()


def test_a_stranger_that_holds_a_pipe_does_not_hang_the_run(home):
    with socket.socket(socket.AF_UNIX, socket.SOCK_DGRAM) as stranger, pytest.MonkeyPatch.context() as patch:
        patch.chdir(home)
        stranger.bind("socket")
        send = (
            "import socket as s; c = s.socket(s.AF_UNIX, s.SOCK_DGRAM); c.connect('socket'); s.send_fds(c, [b'x'], [1])"
        )
        assert run([sys.executable, "-c", f"{send}; print('sent')"]).stdout == "sent\n"


def test_talking_to_a_child(home):
    with start_child(["cat"], cwd=home, env=os.environ) as child:
        child.stdin.write(b"ping\n")
        child.stdin.flush()
        assert child.stdout.readline() == b"ping\n"
        child.stdin.close()
        assert child.wait() == 0


def test_cancel_ends_the_output_of_a_child_that_is_talked_to(home):
    cancel = Cancel()
    with start_child(["cat"], cwd=home, env=os.environ, cancel=cancel) as child:
        cancel.stop()
        assert child.stdout.read() == b""


def test_a_missing_program_is_named():
    with pytest.raises(ProgramNotFound, match="'no-such-program' was not found"):
        run(["no-such-program"])


@pytest.mark.parametrize(
    ("argv", "options", "message"),
    [
        ([], {}, "empty"),
        (["echo", "a\0"], {}, "NUL"),
        (["echo"], {"env": {"A=B": ""}}, "no name for a variable"),
        (["echo"], {"cwd": "/no/such/folder"}, "/no/such/folder does not exist"),
        (["./.gitconfig"], {}, "Make it executable"),
        (["echo", "x" * 3_000_000], {}, "in a file or on standard input"),
    ],
)
def test_what_cannot_start_says_why(argv, options, message):
    with pytest.raises(PatchbayError, match=message):
        run(argv, **options)
