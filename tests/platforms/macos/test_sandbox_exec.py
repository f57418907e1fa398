"""The real sandbox of macOS, which only a Mac can test."""

import socket

from support.copies import confined, copy_of
from support.systems import python


def test_the_profile_lets_a_check_work_and_no_more(project, home):
    project.commit({"a": "1"})
    project.write({".env": "secret"})
    with copy_of(project, sandbox="seatbelt") as copy, socket.create_server(("127.0.0.1", 0)) as listener:
        connect = python(f"import socket; socket.create_connection({listener.getsockname()})")
        assert confined(copy, 'echo 2 > a && touch "$TMPDIR/t" && git diff --quiet').status == 1
        assert (copy.read("a").data, confined(copy, connect, network=True).status) == (b"2\n", 0)
        for refused in (connect, ["cat", f"{project.root}/.env"], ["touch", f"{home}/x"]):
            assert "Operation not permitted" in confined(copy, refused).stdout
