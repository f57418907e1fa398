"""The tools of real MCP servers, over HTTP and over stdio."""

import asyncio
import json
import socket
import subprocess
import sys
import threading
import urllib.request
from functools import partial

import psutil
import pytest
import uvicorn
from mcp import types
from mcp.server.auth.settings import AuthSettings, ClientRegistrationOptions
from mcp.server.mcpserver import Context, Image
from starlette.responses import Response

from patchbay.backends.api.mcp import connection
from patchbay.backends.api.mcp.offer import portable_schema
from patchbay.cli.main import main
from patchbay.errors import Cancelled
from patchbay.settings.model import McpServer
from patchbay.workspace.base import Folder
from support import mcp_server
from support.model import Reply
from support.model.strict import PNG

ADD = ("mcp__s__add", {"a": 2, "b": 3})
ON_STDIO = {"command": sys.executable, "args": (mcp_server.__file__,), "allowed_tools": ("*",)}
TEXT = {"type": "string"}
AWKWARD = {
    "read_file": {},
    "files.read/all": {},
    "files/read.all": {},
    "x" * 100: {},
    "x" * 101: {},
    "tree": {
        "properties": {"root": {"$ref": "#/$defs/node"}, "far": {"$ref": "https://example.invalid/schema"}},
        "$defs": {
            "node": {"type": "object", "properties": {"below": {"type": "array", "items": {"$ref": "#/$defs/node"}}}}
        },
    },
    "either": {"anyOf": [{"properties": {"id": TEXT}, "required": ["id"]}, {"properties": {"url": TEXT}}]},
    "loose": {"properties": {"list": {"type": "array"}, "any": True}, "required": ["absent"]},
}


@pytest.fixture
def serve():
    """Starts a server on loopback, with its `url` and the `headers` of its requests. `make` is given its address."""
    servers = []

    def serve(make=lambda _: mcp_server.SampleServer(), path="/mcp", is_older=False):
        with socket.create_server(("127.0.0.1", 0)) as listening:
            servers.append(server := make(address := f"http://127.0.0.1:{listening.getsockname()[1]}"))
            app = server.sse_app() if path == "/sse" else server.streamable_http_app()
            server.url, server.headers, server.forgotten = address + path, [], set()

            async def recorded(scope, receive, send):
                server.headers += (headers := dict(scope.get("headers", ()))).items()
                if is_older and headers.get(b"mcp-method") == b"server/discover":
                    return await Response(status_code=400)(scope, receive, send)
                is_expired = headers.get(b"mcp-session-id") in server.forgotten
                return await (Response(status_code=404) if is_expired else app)(scope, receive, send)

            http = uvicorn.Server(uvicorn.Config(recorded, log_config=None, timeout_graceful_shutdown=0))
            threading.Thread(target=http.run, args=([listening.dup()],), daemon=True).start()
        server.stop = partial(setattr, http, "should_exit", True)
        return server

    yield serve
    for server in servers:
        server.stop()


@pytest.fixture
def remote(serve):
    return serve()


def using(**fields):
    return {"mcp_servers": {"s": McpServer(**fields)}}


def mcp_names(sent):
    return [name for name in sent.tools if name.startswith("mcp__")]


def test_the_sdk_is_not_loaded_without_servers():
    program = "import sys, patchbay.backends.api.claude, patchbay.backends.scripted; sys.exit('mcp' in sys.modules)"
    assert subprocess.run([sys.executable, "-c", program]).returncode == 0


def test_a_call_needs_a_permission_or_a_setting(talk_to, service, remote):
    service.replies = [Reply([ADD, ADD, ("mcp__s__fail", {})])]
    talk = talk_to(place=using(url=remote.url, headers={"X-Team": "blue"}, allowed_tools=("fail",)))
    talk.user.answers = [True, False]
    assert talk.say("Add.").error is None and not talk.warnings
    added, refused, failed = service.accepted[1].results
    assert added == "5" and "the user said no" in refused and "No such ticket" in failed
    assert len(talk.user.asked) == 2 and '"a": 2' in talk.user.asked[0].text
    assert (b"x-team", b"blue") in remote.headers and "dummy" not in str(remote.headers)


def test_a_server_on_loopback_is_not_reached_through_a_proxy(talk_to, service, remote, monkeypatch):
    monkeypatch.setenv("HTTP_PROXY", "http://127.0.0.1:1")
    service.replies = [Reply([ADD])]
    talk_to(place=using(url=remote.url, allowed_tools=("*",))).say("Add.")
    assert service.accepted[1].results == ["5"]


def test_output_is_bounded_and_is_text(talk_to, service, remote):
    service.replies = [Reply([("mcp__s__flood", {}), ("mcp__s__picture", {}), ("mcp__s__add", {"a": "x"})])]
    talk_to(place=using(url=remote.url, allowed_tools=("*",))).say("Go.")
    flood, picture, wrong = service.accepted[1].results
    assert len(flood) < 51_000 and "truncated" in flood and "left out" in picture and "valid integer" in wrong


def test_awkward_names_and_schemas_are_adapted(talk_to, service, remote, api):
    remote.extra = AWKWARD
    own = {f"mcp__s__{name}" for name in ("add", "fail", "flood", "picture", "wait")}
    service.replies = lambda sent: Reply(
        [] if sent.results else [(name, {"id": None}) for name in mcp_names(sent) if name not in own]
    )
    talk = talk_to(api, using(url=remote.url, allowed_tools=("*",)))
    assert talk.say("Go.").error is None and not service.refusals and not talk.warnings
    assert sorted(service.accepted[1].results) == sorted(f"{name} got {{'id': None}}" for name in AWKWARD)


def test_an_adapted_schema_still_describes_the_arguments():
    below = {"type": "array", "items": {"type": "object"}}
    root = {"type": "object", "properties": {"below": below}}
    assert portable_schema(AWKWARD["tree"])["properties"] == {"root": root, "far": {}}
    assert portable_schema(AWKWARD["either"]) == {
        "type": "object",
        "properties": {"id": TEXT, "url": TEXT},
        "required": [],
    }
    both = {"allOf": [{"properties": {name: {"const": name}}, "required": [name]} for name in "ab"]}
    assert portable_schema(both)["required"] == ["a", "b"] and portable_schema(both)["properties"]["a"] == {
        "enum": ["a"]
    }


def test_a_tool_that_the_service_refuses_is_left_out_for_good(talk_to, service, remote, api):
    name = "rate_limit_of_context_window"  # The refusal may quote it, and is about neither.
    remote.extra, service.dislikes = {name: {"properties": {"disliked": TEXT}}}, ["disliked"]
    talk = talk_to(api, using(url=remote.url))
    assert [talk.say(prompt).error for prompt in "ab"] == [None, None] and len(service.refusals) == 1
    assert len(talk.warnings) == 1 and name in talk.warnings[0]
    assert len(mcp_names(service.accepted[-1])) == 5 and "edit_file" in service.accepted[-1].tools


def test_a_refusal_that_names_no_tool_costs_the_mcp_tools_only_if_they_are_to_blame(talk_to, service, remote, api):
    refusal = Reply(status=400, error="The schema produces a constraint that has too many states for serving.")
    service.replies = [refusal, refusal, refusal]
    talk = talk_to(api, using(url=remote.url))
    assert talk.say("Refused with them and without.").error and not talk.warnings
    assert talk.say("Refused only with them.").error is None and "too many states" in talk.warnings[0]
    talk.say("Once more.")
    assert [len(mcp_names(sent)) for sent in service.accepted] == [5, 0, 5, 0, 0]


def test_too_many_tools_and_too_large_a_schema_are_left_out(talk_to, service, remote):
    doubling = {str(n): {"properties": {side: {"$ref": f"#/$defs/{n + 1}"} for side in "ab"}} for n in range(14)}
    remote.extra = {"bomb": {"$ref": "#/$defs/0", "$defs": doubling}} | {f"tool{n}": {} for n in range(150)}
    talk = talk_to("openai", using(url=remote.url))
    assert [talk.say(prompt).error for prompt in "ab"] == [None, None] and not service.refusals
    too_large, too_many = talk.warnings
    assert "mcp__s__bomb" in too_large and "45 are left out" in too_many


@pytest.mark.timeout(60)
def test_a_cancel_reaches_the_server_and_the_next_turn_works(talk_to, service, remote):
    service.replies = [Reply([("mcp__s__wait", {})]), Reply([ADD])]
    talk = talk_to(place=using(url=remote.url, allowed_tools=("*",)))
    threading.Thread(target=lambda: remote.waiting.wait() and talk.turn.cancel.stop(), daemon=True).start()
    with pytest.raises(Cancelled):
        talk.say("Wait.")
    assert remote.was_cancelled.wait(30)
    assert talk.say("Add.").error is None and service.accepted[-1].results[-1] == "5"


@pytest.mark.timeout(60)
def test_a_server_that_goes_away_during_a_call_is_a_warning(talk_to, service, remote):
    service.replies = [Reply([("mcp__s__wait", {}), ADD])]
    talk = talk_to(place=using(url=remote.url, allowed_tools=("*",)))
    threading.Thread(target=lambda: remote.waiting.wait() and remote.stop(), daemon=True).start()
    assert [talk.say(prompt).error for prompt in "ab"] == [None, None]
    assert any("failed in a call of add" in warning for warning in talk.warnings)


def test_a_call_that_hangs_is_a_warning(talk_to, service, remote, monkeypatch):
    monkeypatch.setattr(connection, "CALL_SECONDS", 0.05)
    service.replies = [Reply([("mcp__s__wait", {})])]
    talk = talk_to(place=using(url=remote.url, allowed_tools=("*",)))
    assert talk.say("Wait.").error is None and "did not answer" in talk.warnings[0]


@pytest.mark.parametrize(("fields", "told"), [
    ({}, "neither `command` nor `url`"),
    ({"command": "true", "url": "http://127.0.0.1/mcp"}, "both `command` and `url`"),
    ({"command": "no-such-program"}, "'no-such-program' was not found"),
    ({"command": "sh", "args": ("-c", "echo Bad $A_TOKEN >&2"), "env": {"A_TOKEN": "dummy-token"}}, "Bad [redacted]"),
    ({"url": "no address"}, "http://"),
])  # fmt: skip
def test_a_server_that_cannot_start_is_one_warning(talk_to, service, remote, fields, told):
    talk = talk_to(place={"mcp_servers": {"bad": McpServer(**fields), "s": McpServer(url=remote.url)}})
    assert [talk.say(prompt).error for prompt in "ab"] == [None, None]
    (warning,) = talk.warnings
    assert told in warning and "mcp_servers.bad" in warning and len(mcp_names(service.accepted[-1])) == 5


def test_an_address_that_is_no_mcp_server_is_a_warning(talk_to, service, model):
    talk = talk_to(place=using(url=f"{model.url}/mcp?key=dummy-secret"))
    assert talk.say("Go.").error is None and "mcp_servers.s" in talk.warnings[0] and "dummy" not in talk.warnings[0]


def test_a_server_that_hangs_at_its_start_is_ended(talk_to, service, monkeypatch):
    monkeypatch.setattr(connection, "START_SECONDS", 0.2)
    before = psutil.Process().children(recursive=True)
    talk = talk_to(place=using(command="sleep", args=("600",)))
    assert talk.say("Go.").error is None and "did not answer" in talk.warnings[0]
    assert set(psutil.Process().children(recursive=True)) <= set(before)


def test_a_stdio_server_lives_with_its_agent_in_the_copy_and_starts_again_after_dying(project, talk_to, service):
    look, die = ("mcp__s__surroundings", {}), ("mcp__s__die", {})
    service.replies = [Reply([look]), Reply(), Reply([look, die, ADD]), Reply(), Reply([look])]
    talk = talk_to(place=using(**ON_STDIO, env={"TICKET_TOKEN": "its-own-token"}) | {"trusted": True})
    assert [talk.say(prompt).error for prompt in "abc"] == [None] * 3
    first, second, died, too_late, third = service.accepted[-1].results
    first, second, third = map(json.loads, (first, second, third))
    assert first["pids"][0] == second["pids"][0] != third["pids"][0]
    assert "Out of luck with [redacted]" in died and died in talk.warnings and "has ended" in too_late
    assert first["env"]["TICKET_TOKEN"] == "its-own-token" and "dummy" not in str(first["env"])
    assert "a.py" in first["files"] and not (project.root / "written-by-server").exists()
    talk.agent.close()
    assert not any(map(psutil.pid_exists, first["pids"] + second["pids"] + third["pids"]))


@pytest.mark.parametrize("why", ["untrusted", "no copy"])
def test_a_stdio_server_may_get_an_empty_folder(project, talk_to, service, why):
    place = {"files": Folder(project.root), "is_copy": False, "trusted": True} if why == "no copy" else {}
    talk = talk_to(place=using(command="sh", args=("-c", "echo Found $(ls -A | wc -l) files >&2")) | place)
    talk.say("Go.")
    assert "Found 0 files" in talk.warnings[0]


KILLED_PROGRAM = """
import sys, time
from patchbay.backends.api.mcp.connection import McpConnection
from patchbay.backends.interface import Workplace
from patchbay.process.cancel import Cancel
from patchbay.settings.model import McpServer
from patchbay.workspace.base import Folder

server = McpConnection("s", Workplace(Folder("."), mcp_servers={"s": McpServer(sys.executable, (sys.argv[1],))}))
server.wait_until_ready(Cancel())
print(server.call("surroundings", {}, Cancel(), print).replace("\\n", ""), flush=True)
time.sleep(600)
"""


def test_no_server_outlives_a_killed_patchbay(tmp_path):
    command = [sys.executable, "-c", KILLED_PROGRAM, mcp_server.__file__]
    with subprocess.Popen(command, cwd=tmp_path, stdout=subprocess.PIPE) as patchbay:
        try:
            processes = [psutil.Process(pid) for pid in json.loads(patchbay.stdout.readline())["pids"]]
        finally:
            patchbay.kill()
    assert psutil.wait_procs(processes, timeout=30)[1] == []


def test_data_an_image_and_the_servers_instructions_reach_the_model(talk_to, service, model, serve, api):
    server = serve(lambda _: mcp_server.SampleServer(instructions="Tickets are in French."))

    @server.tool()
    def look() -> types.CallToolResult:
        content = [types.TextContent(text="One found."), Image(data=PNG, format="png").to_image_content()]
        return types.CallToolResult(content=content, structured_content={"title": "Marmelade"})

    service.replies = [Reply([("mcp__s__look", {})])]
    assert talk_to(api, place=using(url=server.url, allowed_tools=("*",))).say("Look.").error is None
    assert "French" in model.requests[0].body and not service.refusals and "iVBOR" in model.requests[1].body
    assert all(part in service.accepted[1].results[0] for part in ("One found.", "Marmelade", "1 from look"))


@pytest.mark.parametrize("is_older", [False, True])
def test_a_tool_that_a_call_adds_is_there_at_the_next_step(talk_to, service, serve, is_older):
    server = serve(is_older=is_older)

    @server.tool()
    async def grow(context: Context) -> str:
        server.extra["new"] = {}
        await (context.session.send_tool_list_changed() if is_older else context.notify_tools_changed())
        await asyncio.sleep(0.5)  # The notice goes over another connection.
        return "Grown."

    service.replies = [Reply([("mcp__s__grow", {})]), Reply([("mcp__s__new", {})])]
    talk_to(place=using(url=server.url, allowed_tools=("*",))).say("Grow.")
    assert ["mcp__s__new" in sent.tools for sent in service.accepted] == [False, True, True]
    assert service.accepted[-1].results[-1] == "new got {}"


def test_a_call_in_an_expired_session_goes_over_a_new_one(talk_to, service, serve):
    server = serve(is_older=True)
    (talk := talk_to(place=using(url=server.url, allowed_tools=("*",)))).say("Hello.")
    server.forgotten |= {value for name, value in server.headers if name == b"mcp-session-id"}
    service.replies = [Reply([ADD, ADD])]
    talk.say("Add.")
    assert server.forgotten and service.accepted[-1].results == ["5", "5"] and not talk.warnings


def test_a_server_of_the_older_transport(talk_to, service, serve):
    service.replies = [Reply([ADD])]
    talk_to(place=using(url=serve(path="/sse").url, allowed_tools=("*",))).say("Add.")
    assert service.accepted[-1].results == ["5"]


def test_a_login(talk_to, service, serve, home, monkeypatch):
    def guarded(address):
        anybody = ClientRegistrationOptions(enabled=True)
        auth = AuthSettings(
            issuer_url=address,
            resource_server_url=f"{address}/mcp",
            client_registration_options=anybody,
            validate_token_resource=False,
        )
        return mcp_server.SampleServer(auth=auth, auth_server_provider=mcp_server.Logins())

    server = serve(guarded)
    (wrong := talk_to(place=using(url=server.url, headers={"Authorization": "Bearer no"}))).say("Hello.")
    (talk := talk_to(place=using(url=server.url, allowed_tools=("*",)))).say("Hello.")
    assert "refused the credentials (HTTP 401)" in wrong.warnings[0] and "`patchbay login s`" in talk.warnings[0]

    (home / ".config/patchbay").mkdir(parents=True, exist_ok=True)
    (home / ".config/patchbay/config.toml").write_text(f'mcp_servers.s.url = "{server.url}"')
    monkeypatch.setattr("webbrowser.open", lambda url: urllib.request.urlopen(url).read())
    assert (main(["login", "t"]), main(["login", "s"])) == (2, 0)
    service.replies = [Reply([ADD])]
    talk.say("Add.")
    assert service.accepted[-1].results == ["5"] and main(["login", "s", "--revoke"]) == 0
    (later := talk_to(place=using(url=server.url))).say("Hello.")
    assert "`patchbay login s`" in later.warnings[0]
