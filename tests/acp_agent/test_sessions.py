"""`patchbay acp`, from a client that has buffers, against a scripted model."""

import base64
import json
import os
import subprocess
from contextlib import suppress
from pathlib import Path

import pytest

from patchbay.acp.session import plain
from support.editor import until
from support.model import Call, ModelServer, Reply
from support.project import LINES, PATCHBAY

FILES = {"fs": {"readTextFile": True, "writeTextFile": True}}


class AcpClient:
    """`choices` are the names of the options that its user picks, in order. A function is called first."""

    def __init__(self, root, env, capabilities):
        self.root, self.buffers, self.choices, self.heard = root, {}, [], []
        self.agent = subprocess.Popen(
            [PATCHBAY, "acp"], env=os.environ | env, text=True, stdin=subprocess.PIPE, stdout=subprocess.PIPE
        )
        self.greeting = self.call("initialize", protocolVersion=1, clientCapabilities=capabilities)
        self.opened = self.call("session/new", cwd=str(root), mcpServers=[])
        self.session = self.opened.get("sessionId")

    def send(self, **message):
        print(json.dumps({"jsonrpc": "2.0", **message}), file=self.agent.stdin, flush=True)

    def call(self, method, **params):
        self.send(id=method, method=method, params=params)
        return self.reply()

    def reply(self):
        while "method" in (message := self._next()):
            pass
        return message["result"] if "result" in message else message["error"]

    def hear(self, is_enough):
        while not is_enough():
            assert "method" in self._next()

    def start(self, text, *blocks):
        self.heard, prompt = [], [{"type": "text", "text": text}, *blocks]
        self.send(id="prompt", method="session/prompt", params={"sessionId": self.session, "prompt": prompt})

    def prompt(self, text, *blocks):
        self.start(text, *blocks)
        return self.reply()

    def _next(self):
        if "method" in (message := json.loads(self.agent.stdout.readline())):
            self.heard.append(message["params"].get("update", message["params"]))
            if "id" in message:
                self.send(id=message["id"], result=self._answer(message["method"], message["params"]))
        return message

    def updates(self, kind):
        return [update for update in self.heard if update.get("sessionUpdate") == kind]

    @property
    def words(self):
        return "".join(update["content"]["text"] for update in self.updates("agent_message_chunk"))

    def _answer(self, method, params):
        if method == "fs/read_text_file":
            return {"content": self.buffers.get(params["path"]) or Path(params["path"]).read_text()}
        if method == "fs/write_text_file":
            self.buffers[params["path"]] = params["content"]
            return {}
        choice = self.choices.pop(0)
        choice = choice() if callable(choice) else choice
        if method == "elicitation/create":
            return {"action": "accept", "content": {"answer": choice}}
        chosen = [option["optionId"] for option in params["options"] if option["name"] == choice]
        return {"outcome": {"outcome": "selected", "optionId": chosen[0]} if choice else {"outcome": "cancelled"}}

    def save_all(self):
        for path, text in self.buffers.items():
            Path(path).write_text(text)


@pytest.fixture
def model():
    with ModelServer() as server:
        yield server


@pytest.fixture
def connect(project, home, model):
    project.commit({"a.py": LINES})
    (home / ".config/patchbay").mkdir(parents=True)
    clients = []

    def connected(capabilities=FILES, folder=project.root, **settings):
        (home / ".config/patchbay/config.yaml").write_text(json.dumps({"backend": "claude", **settings}))
        clients.append(AcpClient(folder, model.env, capabilities))
        return clients[-1]

    yield connected
    for client in clients:
        with suppress(OSError):
            client.agent.stdin.close()
        assert client.agent.wait(20) == 0


def calling(name, **arguments):
    return Reply(calls=[Call(name, arguments)], text="")


def setting(number, value):
    return calling(
        "edit_file", file_path="a.py", old_text=f"line_{number} = {number}\n", new_text=f"line_{number} = {value}\n"
    )


def test_a_change_merges_with_typing_lands_in_the_buffer_and_is_undone_and_finished(project, model, connect):
    client, file = connect(verify={"command": "grep -q 99 a.py"}), str(project.root / "a.py")
    model.replies = [setting(15, 99), calling("write_file", file_path="b.py", contents="b\n"), Reply(text="Raised.")]
    typed = LINES.replace("line_3 = 3", "line_3 = 0")
    client.choices = [lambda: client.buffers.update({file: typed}) or "Accept"]
    assert client.prompt("Raise it") == {"stopReason": "end_turn"}
    assert "Raised." in client.words and "The check passed." in client.words and "on patchbay/main" in client.words
    assert client.updates("usage_update")[0]["cost"]["amount"] > 0 and "edit_file a.py" in str(
        client.updates("tool_call")
    )
    assert client.buffers == {file: typed.replace("= 15", "= 99"), str(project.root / "b.py"): "b\n"}
    client.prompt("/finish")
    assert "unsaved changes in a.py" in client.words
    client.save_all()
    client.prompt("/undo")
    assert client.buffers[file] == typed
    client.prompt("/redo")
    client.save_all()
    client.prompt("/finish Raise the line")
    assert project.git("log", "-1", "--format=%s") == "Raise the line"
    assert project.changed_lines("HEAD") == ["-line_15 = 15", "+line_15 = 99", "+b"]


def test_hunks_are_decided_one_by_one_and_the_rest_waits(project, model, connect):
    client = connect({})
    model.replies = [setting(2, 0), setting(10, 0), setting(19, 0), Reply(text="Done.")]
    client.choices = ["Hunk by Hunk", "Accept", "Reject", "Later"]
    client.prompt("Zero them")
    assert project.changed_lines("--no-renames") == ["-line_2 = 2", "+line_2 = 0"] and "/review" in client.words
    client.choices = ["Accept"]
    client.prompt("/review")
    assert [diff["newText"] for diff in client.updates("tool_call")[0]["content"]] == ["line_19 = 0\n"]
    assert "line_19 = 0" in project.read("a.py").decode()
    assert "no proposal" in client.prompt("/accept")["message"]


@pytest.mark.parametrize("takes_forms", [False, True])
def test_a_permission_and_a_question_reach_the_user(project, model, connect, takes_forms):
    client = connect({"elicitation": {"form": {}}} if takes_forms else {}, sandbox="none", review="apply")
    model.replies = [
        calling("run_shell", command="touch made"),
        calling("ask_user", question="Which?"),
        Reply(text="So."),
    ]
    client.choices = ["Allow once", "The blue one"]
    client.prompt("Make it")
    assert "touch made" in str(client.heard) and "Which?" in str(client.heard)
    if not takes_forms:
        client.prompt("The blue one")
    assert "The blue one" in model.requests[-1].body and (project.root / "made").exists()


def test_a_cancel_ends_the_turn_and_the_conversation_goes_on(model, connect):
    client = connect(sandbox="none")
    model.replies = [calling("run_shell", command="touch made")]
    client.choices = [lambda: client.send(method="session/cancel", params={"sessionId": client.session})]
    assert client.prompt("Make it") == {"stopReason": "cancelled"}
    model.replies = [Reply(text="Here again.")]
    assert client.prompt("Go on") == {"stopReason": "end_turn"} and "Here again." in client.words


def test_options_and_attachments_count_and_another_process_loads_the_session(project, model, connect):
    client, image = connect(), base64.b64encode(b"\x89PNG\r\n\x1a\n" + bytes(20)).decode()
    client.buffers[str(project.root / "a.py")] = "unsaved = 1\n"
    assert [option["currentValue"] for option in client.opened["configOptions"]] == ["edit", "claude", "default"]
    for name, value in (("mode", "ask"), ("model", "claude-haiku-4-5")):
        client.call("session/set_config_option", sessionId=client.session, configId=name, value=value)
    model.replies = [Reply(text="It is one.")]
    link = {"type": "resource_link", "name": "a.py", "uri": (project.root / "a.py").as_uri()}
    client.prompt("What is in ", link, {"type": "image", "mimeType": "image/png", "data": image})
    assert all(part in model.requests[-1].body for part in ("claude-haiku-4-5", "unsaved = 1", image))
    assert "Do not change any file" in model.requests[-1].body

    later = connect()
    (listed,) = later.call("session/list", cwd=str(project.root))["sessions"]
    assert (listed["sessionId"], listed["title"]) == (client.session, "What is in a.py")
    later.call("session/load", sessionId=client.session, cwd=str(project.root), mcpServers=[])
    assert (
        later.updates("user_message_chunk")[0]["content"]["text"] == "What is in a.py" and "It is one." in later.words
    )
    later.session, model.replies = client.session, [Reply(text="Yes.")]
    later.prompt("Sure?")
    assert "It is one." in model.requests[-1].body


def test_what_is_malformed_gets_an_error_and_the_agent_goes_on(project, connect):
    client = connect()
    for line, code in (("{not json", -32700), ("7", -32600), ('{"jsonrpc": "2.0", "id": 1, "method": "no"}', -32601)):
        print(line, file=client.agent.stdin, flush=True)
        assert client.reply()["code"] == code
    assert client.call("session/prompt", sessionId=7)["code"] == -32602
    assert "Unknown session" in client.call("session/prompt", sessionId="none", prompt=[])["message"]
    assert "full path" in client.call("session/new", cwd="relative", mcpServers=[])["message"]
    assert (
        "Unknown `conversation`"
        in client.call("session/load", sessionId="x", cwd=str(project.root), mcpServers=[])["message"]
    )
    assert "no words" in client.prompt(" ")["message"]


@pytest.mark.parametrize("editor", ["zed", "jetbrains"])
def test_setup_prints_an_entry_that_starts_the_agent(project, editor):
    printed = project.patchbay("setup", editor).stdout
    entry = json.loads(printed[printed.index("{") :])["agent_servers"]["Patchbay"]
    assert [entry["command"], *entry["args"]] == [PATCHBAY, "acp"]


def test_a_command_or_a_name_is_not_read_as_markdown():
    assert (
        plain("git log --all a/__init__.py my_file *.py `--x`")
        == r"git log -\-all a/\_\_init\_\_.py my_file \*.py `--x`"
    )


def test_what_a_hook_prints_stays_text(project, model, connect):
    client = connect()
    model.replies, client.choices = [setting(15, 99), Reply(text="**Raised.**")], ["Accept"]
    client.prompt("Raise it")
    assert "**Raised.**" in client.words
    client.save_all()
    (hook := project.root / ".git/hooks/pre-commit").write_text("#!/bin/sh\necho '__init__.py: <b>'; exit 1\n")
    hook.chmod(0o755)
    client.choices = ["Later"]
    client.prompt("/finish")
    assert r"\_\_init\_\_.py: \<b>" in client.words


def test_a_change_is_decided_while_its_check_runs_and_prints(project, model, connect, tmp_path):
    check = f"echo collecting; until [ -e {tmp_path}/open ]; do sleep 0.02; done; false"
    client = connect(sandbox="none", verify={"command": check})
    model.replies, client.choices = [setting(15, 99), Reply(text="Raised.")], ["Accept"]
    client.start("Raise it")
    client.hear(lambda: "The check is running." in client.words and "collecting\\n" in str(client.heard))
    assert "= 99" in client.buffers[str(project.root / "a.py")]
    (tmp_path / "open").touch()
    assert client.reply() == {"stopReason": "end_turn"} and "The check FAILED" in client.words
    assert len(model.requests) == 2 and not client.choices


def test_the_buttons_of_a_replaced_revision_do_not_land_the_repair(project, model, connect):
    client = connect({}, verify={"command": "! grep -q 99 a.py"})
    repair = calling("edit_file", file_path="a.py", old_text="= 99", new_text="= 77")
    model.replies = [setting(15, 99), Reply(text="Raised."), repair, Reply(text="Mended.")]

    def accept_too_late():
        until(lambda: json.loads(project.patchbay("log", "--json").stdout)[0]["status"] == "proposed")
        return "Accept"

    client.choices = [accept_too_late, "Later"]
    client.prompt("Raise it")
    assert project.read("a.py").decode() == LINES and not client.choices
    assert "= 77" in str([call for call in client.updates("tool_call") if call.get("kind") == "edit"][-1])
    client.prompt("/accept")
    assert b"= 77" in project.read("a.py")


def test_remedies_are_buttons(project, model, connect):
    project.commit({".gitignore": ".env\n"})
    project.write({".env": "PLACE=somewhere\n"})
    verify = {"command": "cat .env && ! { grep -q 99 a.py && test -e strict; }", "recheck": False}
    client = connect({}, review="apply", verify=verify)
    model.replies, client.choices = [setting(15, 99), Reply(text="Raised.")], ["Give the check .env", "Later"]
    client.prompt("Raise it")
    assert "The check passed." in client.words and not client.choices
    project.commit({"strict": ""})
    client.prompt("/accept")
    assert "stale" in client.words
    client.choices = ["Show the Check's Output", "Commit Anyway"]
    client.prompt("/finish --amend")
    assert "would fail" in client.words and "== Checking what the branch would get" in client.words
    assert project.git("show", "--format=", "--name-only").split() == ["a.py", "strict"]


def test_a_remedy_that_starts_a_run_is_followed(project, model, connect):
    client = connect({})
    model.replies = [setting(15, 99), Reply(text="Raised."), setting(14, 0), Reply(text="Again.")]
    typed = {"a.py": LINES.replace("line_15 = 15", "line_15 = 'mine'")}
    client.choices = [lambda: project.write(typed) or "Accept", "Do It Again on the Present Text", "Accept"]
    client.prompt("Raise it")
    assert "Again." in client.words and b"line_14 = 0\nline_15 = 'mine'" in project.read("a.py")


def test_in_current_mode_a_commit_that_fails_is_told_between_prompts(project, model, connect):
    verify = {"command": "! { grep -q 99 a.py && test -e strict; }", "recheck": False}
    client = connect({}, git={"mode": "current"}, verify=verify)
    model.replies, client.choices = [setting(15, 99), Reply(text="Raised.")], ["Later"]
    client.prompt("Raise it")
    project.commit({"strict": ""})
    client.prompt("/accept")
    client.hear(lambda: "The check fails on your branch" in client.words)


def test_a_client_that_has_one_package_open(project, model, connect):
    project.commit({"web/a": "1\n", "api/a": "1\n"})
    client = connect(folder=(web := project.root / "web"))
    model.replies = [calling("write_file", file_path=name, contents="2\n") for name in ("a", "../api/a", "../api/b")]
    client.choices = ["Accept"]
    client.prompt("Raise both")
    assert client.buffers == {str(web / "a"): "2\n"} and project.read("api/a") == project.read("api/b") == b"2\n"


def test_a_client_that_knows_only_modes_and_loads_an_empty_session(project, model, connect):
    client = connect()
    assert [mode["id"] for mode in client.opened["modes"]["availableModes"]] == ["edit", "ask"]
    assert "modes" in client.call("session/load", sessionId=client.session, cwd=str(project.root), mcpServers=[])
    client.call("session/set_mode", sessionId=client.session, modeId="ask")
    client.prompt("Why?")
    assert "Do not change any file" in model.requests[0].body


def test_an_editor_that_can_log_in_is_asked_to_only_while_nothing_could_pay(connect, project, model):
    can_log_in = {"auth": {"terminal": True}}
    ready = connect(can_log_in, backend="auto")
    assert [method.get("type") for method in ready.greeting["authMethods"]] == ["terminal", None]
    assert ready.session and ready.call("authenticate", methodId="as_set_up") == {}
    assert ready.call("authenticate", methodId="other")["code"] == -32602

    without_keys = AcpClient(project.root, {}, can_log_in)
    assert without_keys.opened["code"] == -32000 and "No backend is ready" in without_keys.opened["message"]
    plain_editor = AcpClient(project.root, {}, FILES)
    assert [method["id"] for method in plain_editor.greeting["authMethods"]] == ["as_set_up"]
    assert plain_editor.session and plain_editor.call("authenticate", methodId="as_set_up")["code"] == -32000
    for client in (without_keys, plain_editor):
        client.agent.communicate()


@pytest.mark.parametrize(("button", "lines"), [("Keep Both", {"mine", "theirs"}), ("Overwrite My Lines", {"theirs"})])
def test_a_conflict_is_settled_by_a_button(project, connect, button, lines):
    client = connect({}, backend="shell:echo theirs >> a.py")
    client.choices = [lambda: project.write({"a.py": f"{LINES}mine\n"}) or "Accept", button]
    assert client.prompt("Add a line") == {"stopReason": "end_turn"}
    assert set(project.read("a.py").decode().splitlines()[20:]) == lines


def test_hunks_are_named_tried_and_given_a_branch(project, model, connect):
    client = connect({})
    model.replies, client.choices = [setting(2, 0), setting(10, 0), setting(19, 0), Reply(text="Done.")], ["Later"]
    client.prompt("Zero them")
    assert "Unknown hunk" in client.prompt("/accept 4")["message"]
    client.prompt("/reject 2")
    client.prompt("/try")
    assert project.changed_lines("--no-renames")[1::2] == ["+line_2 = 0", "+line_19 = 0"]
    project.write({"a.py": project.read("a.py").replace(b"line_19 = 0", b"line_19 = 'mine'")})
    client.choices = ["Lift the Rest, Keep My Text"]
    client.prompt("/try --off")
    assert project.changed_lines("--no-renames")[1::2] == ["+line_19 = 'mine'"]
    client.prompt("/accept 1 --branch zero")
    assert project.changed_lines("zero") == ["-line_2 = 2", "+line_2 = 0"] and "git push" in client.words
