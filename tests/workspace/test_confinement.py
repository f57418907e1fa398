"""What an agent program can reach from its sandbox, tried on folders and servers of the test's own."""

import json
import os
import shlex
import socket
import sys
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from urllib.request import urlopen

import pytest
import trustme

from patchbay.process.platform.programs import shell_argv
from patchbay.settings.folders import state_folder
from patchbay.settings.model import AllowSettings, Settings
from patchbay.workspace.base import Needs, OutsideProgram
from patchbay.workspace.sandbox import choose_sandbox, why_there_is_no_better
from patchbay.workspace.sandbox.base import GUEST
from patchbay.workspace.sandbox.caches import Overlays
from support.copies import changed, checked, contents, copy_of, start
from support.desk import Desk
from support.model import ModelServer
from support.network import HOST, TlsModelServer, proxy_to
from support.partner import until

CONNECT = "import socket, sys; socket.create_connection(('localhost', int(sys.argv[1]))).send(b'hello')"
POST = "import sys, urllib.request as r; print(r.urlopen(sys.argv[1] + '/v1/messages', b'{}').status)"


def python(code, *arguments):
    return shlex.join([sys.executable, "-Sc", code, *map(str, arguments)])


def known(copy, command, permit=lambda _: False, tell=print, **needs):
    """The output of a program whose needs are known."""
    launch = copy.launch_agent(shell_argv(command), os.environ, Needs("a", True, door=copy.scratch() / "door", **needs))
    launch.gateway.open()
    with closing(launch.gateway), launch.gateway.attended(permit, tell):
        return start(launch).stdout


def unknown(copy, command):
    return start(copy.launch_agent(shell_argv(command), os.environ)).stdout


def users_files(home):
    return {name: data for name, data in contents(home).items() if "patchbay" not in name}


@pytest.fixture(params=["bubblewrap", "bubblewrap without overlays", "landlock"])
def walls(request, bubblewrap, monkeypatch):
    if "without" in request.param:
        monkeypatch.setattr(Overlays, "can_layer", lambda *_: False)
    return request.param.split()[0]


@pytest.mark.parametrize("run", [known, unknown])
def test_no_secret_is_read_and_nothing_outside_is_written(project, home, walls, run):
    project.commit({"a": "1"})
    project.write(
        {".env": "canary", home / "notes/plan": "open", home / ".npmrc": "registry=r\n//r/:_authToken=canary\n"}
    )
    project.write({home / name: "canary" for name in (".ssh/id", ".netrc", ".config/gh/hosts.yml", "dotfiles/zshrc")})
    (home / ".zshrc").symlink_to("dotfiles/zshrc")
    (state_folder() / "log").write_text("canary")
    before = users_files(home)
    with copy_of(project, sandbox=walls) as copy:
        seen = run(copy, f"grep -Rh . ~/ {home} {project.root}/.env")
        run(copy, f"rm -r {home}/notes; echo x | tee -a {home}/.gitconfig {home}/new {project.root}/../new a")
        assert changed(copy) == {"a": (b"1", b"1x\n")}
    assert "canary" not in seen and "open" in seen and "registry=r" in seen
    assert users_files(home) == before and project.read("a") == b"1"


def test_only_the_credential_that_pays_is_among_its_variables(project, bubblewrap, monkeypatch):
    for name in ("MODEL_API_KEY", "GITHUB_TOKEN"):
        monkeypatch.setenv(name, name.lower())
    with copy_of(project, sandbox=bubblewrap) as copy:
        assert known(copy, "echo $MODEL_API_KEY $GITHUB_TOKEN", credentials=["MODEL_*"]) == "model_api_key\n"


def test_its_settings_are_a_copy_its_conversations_last_and_its_login_is_renewed_both_ways(project, home, walls):
    own, login = home / ".config/a", home / ".config/a/login.json"
    project.write({own / "settings": "mine", own / "hooks/old": "", login: '{"token": 1}'})
    needs = {"state": [own], "logins": [login], "kept": [own / "talks"], "shared": [own / "memory"]}
    script = """cd ~/.config/a; cat settings
        echo planted | tee settings new hooks/new talks/1 memory/1 > /dev/null 2>&1
        echo '{"token": 2}' > next; mv next login.json; until grep -q 3 login.json; do sleep 0.05; done"""
    with copy_of(project, sandbox=walls) as copy, ThreadPoolExecutor() as pool:
        first = pool.submit(known, copy, script, **needs)
        until(lambda: "2" in login.read_text())
        login.write_text('{"token": 3}')
        assert first.result() == "mine"
        plant = json.dumps({"https://elsewhere.test": {"type": "wellknown"}})
        assert (
            known(copy, f"cd ~/.config/a; cat settings talks/1; echo '{plant}' > login.json", **needs)
            == "mineplanted\n"
        )
    assert contents(own) == {
        "settings": b"mine",
        "hooks/old": b"",
        "login.json": b'{"token": 3}',
        "memory/1": b"planted\n",
    }


def test_an_unknown_command_keeps_its_variables_the_network_and_what_it_wrote_at_home(
    project, home, walls, monkeypatch
):
    monkeypatch.setenv("SOME_API_KEY", "dummy")
    project.write({home / ".claude.json": "canary"})
    with copy_of(project, sandbox=walls) as copy, socket.create_server(("127.0.0.1", 0)) as server:
        assert unknown(copy, f"printf $SOME_API_KEY > ~/.claude.json; {python(CONNECT, server.getsockname()[1])}") == ""
    with copy_of(project, sandbox=walls) as copy:
        assert unknown(copy, "cat ~/.claude.json") == "dummy" and (home / ".claude.json").read_text() == "canary"


def test_the_user_lets_paths_in_for_agents_and_checks_but_never_patchbays_own(project, home, walls):
    project.write({home / ".aws/config": "north ", home / ".ssh/id": "canary", home / "reports/old": ""})
    (state_folder() / "log").write_text("canary")
    allow = AllowSettings(read=("~/.aws", str(state_folder())), write=("~/reports", "~/.local"))
    script = f"cat {home}/.aws/config {home}/.ssh/id {state_folder()}/log; touch {home}/reports/$$.$(date +%N)"
    with copy_of(project, sandbox=walls, allow=allow) as copy:
        outputs = [known(copy, script), unknown(copy, script), checked(project, script, sandbox=walls, allow=allow)]
    assert all("north" in output and "canary" not in output for output in outputs)
    assert len(contents(home / "reports")) == 4


def test_a_port_of_the_users_is_a_question_and_the_agents_own_is_none(project, bubblewrap):
    asked = []
    with copy_of(project, sandbox=bubblewrap) as copy, socket.create_server(("127.0.0.1", 0)) as server:
        port = server.getsockname()[1]
        look_up = f"socket.getaddrinfo(None, {port}, flags=socket.AI_PASSIVE)"  # As most servers begin.
        own = f"import socket; {look_up}; own = socket.create_server(('127.0.0.1', {port})); {CONNECT}"
        assert known(copy, python(own, port), asked.append) == "" and not asked
        assert known(copy, f"{python(CONNECT, port)};" * 2, asked.append).count("ConnectionRefusedError") == 2
        assert asked == [f"localhost:{port}"]
        assert known(copy, python(CONNECT, port), lambda _: True) == ""
        assert server.accept()[0].recv(9) == b"hello"


def test_no_daemon_of_the_users_is_reached(project, home, bubblewrap, monkeypatch):
    monkeypatch.setattr(Overlays, "can_layer", lambda *_: False)
    (home / "tools").mkdir()
    knock = "import socket, sys; socket.socket(socket.AF_UNIX).connect(sys.argv[1].replace('@', chr(0)))"
    with copy_of(project, sandbox=bubblewrap) as copy:
        for path in (f"{home}/tools/d", f"@{home}"):
            with socket.create_server(path.replace("@", "\0"), family=socket.AF_UNIX):
                assert "ConnectionRefusedError" in known(copy, python(knock, path))


@pytest.mark.parametrize("scheme", ["http", "socks5"])
def test_a_host_is_reached_through_the_users_proxy_with_its_own_certificate(
    project, home, bubblewrap, monkeypatch, scheme
):
    (authority := trustme.CA()).cert_pem.write_to_path(home / "company.pem")
    with TlsModelServer(authority) as model, proxy_to(model) as proxy, copy_of(project, sandbox=bubblewrap) as copy:
        monkeypatch.setenv("HTTPS_PROXY", f"{scheme}://{proxy}")
        monkeypatch.setenv("SSL_CERT_FILE", str(home / "company.pem"))
        script = f"env; {python(POST, f'https://{HOST}')}; {python(POST, 'https://other.company.test')}"
        seen = known(copy, script, hosts=[HOST])
    assert "\n200\n" in seen and "403 other.company.test needs the user's permission" in seen
    assert len(model.requests) == 1 and proxy not in seen


def test_plain_http_goes_on_with_the_users_login_for_their_proxy(project, bubblewrap, monkeypatch):
    with ModelServer() as proxy, copy_of(project, sandbox=bubblewrap) as copy:
        monkeypatch.setenv("HTTP_PROXY", proxy.url.replace("//", "//me:secret@"))
        assert known(copy, python(POST, f"http://{HOST}"), hosts=["*.company.test"]) == "200\n"
    [request] = proxy.requests
    assert (request.path, request.headers["proxy-authorization"]) == (
        f"http://{HOST}/v1/messages",
        "Basic bWU6c2VjcmV0",
    )


def test_its_dev_server_opens_at_a_port_that_is_told(project, bubblewrap):
    project.commit({"index.html": "Hello"})
    told, serve = [], "import http.server as h; h.HTTPServer(('', 8123), h.SimpleHTTPRequestHandler).handle_request()"
    with copy_of(project, sandbox=bubblewrap) as copy, ThreadPoolExecutor() as pool:
        pool.submit(known, copy, python(serve), tell=told.append)
        until(lambda: told)
        assert "port 8123" in told[0] and urlopen(told[0].split(" at ")[1].partition(",")[0]).read() == b"Hello"


def test_a_program_of_the_users_runs_outside_and_no_other_does(project, home, walls):
    project.write({home / ".ssh/id": "key"})
    helper = OutsideProgram(shell_argv("cat - ~/.ssh/id; ls; echo failed >&2; exit 3"), dict(os.environ))
    with copy_of(project, {"planted.py": b""}, sandbox=walls) as copy:
        stand_in = shlex.join([sys.executable, "-IS", str(GUEST), "outside", str(copy.scratch() / "door")])
        script = f"printf 'a ' | {stand_in} helper 2> errors; echo \" $?\"; cat errors; {stand_in} id 2>&-; echo $?"
        assert known(copy, script, outside={"helper": helper}) == "a key 3\nfailed\n1\n"


def test_it_cannot_type_into_the_users_terminal(project, walls):
    typing = "import fcntl, termios; fcntl.ioctl(0, termios.TIOCSTI, b'x')"
    with copy_of(project, sandbox=walls) as copy:
        launch = copy.launch_in_terminal(shell_argv(python(typing)), os.environ, Needs())
        assert "Operation not permitted" in start(launch).stdout  # Of a pipe, the kernel says otherwise.


def test_a_daemon_that_writes_to_the_real_project_is_noticed(project, bubblewrap):
    project.commit({"a": "1"})
    with copy_of(project, sandbox=bubblewrap) as copy:
        unknown(copy, "true")
        project.write({"a": "by the daemon"})
        assert not changed(copy) and "The real project changed during the run: a." in copy.warnings[0]


def test_landlock_stands_in_where_bubblewrap_is_forbidden(home, monkeypatch):
    (home / "bwrap").write_text("#!/bin/sh\necho 'setting up uid map: Permission denied'; exit 1\n")
    (home / "bwrap").chmod(0o755)
    monkeypatch.setenv("PATH", f"{home}:{os.environ['PATH']}")
    sandbox = choose_sandbox(Settings())
    assert (sandbox.name, sandbox.confines) == ("landlock", frozenset())
    assert "setting up uid map" in why_there_is_no_better(Settings())


def test_each_refusal_names_its_setting(project, home, bubblewrap):
    command = "cat ~/.netrc; touch ~/notes/a"
    project.commit({"a": "1", home / ".netrc": "canary", home / "notes/old": ""})
    run = Desk(project.root, allow={"read": ["~/notes"]}, backend=f"shell:{command}; cat no-such-file").run()
    assert [warning.split("`")[1] for warning in run.warnings] == ["allow.read", "allow.write"]


def test_landlock_works_beside_a_folder_of_very_many_files(project, home):
    project.commit({"a": "1"})
    project.write({home / ".ssh/id": "canary", **{home / f"{number:0200}": "open" for number in range(1000)}})
    with copy_of(project, sandbox="landlock") as copy:
        assert unknown(copy, f"cat {home}/{999:0200} {home}/.ssh/id 2>/dev/null") == "open"
