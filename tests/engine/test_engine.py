"""One engine for a project: what its clients share, what they do not, and how it starts and ends."""

import json
import os
import random
import shutil
import signal
import stat
import subprocess
import sys
import time
from multiprocessing import AuthenticationError
from multiprocessing.connection import Client
from pathlib import Path
from types import SimpleNamespace

import psutil
import pytest
from filelock import FileLock

import patchbay
from patchbay.backends.interface import Backend, CodingAgentConfig
from patchbay.engine.address import Address
from patchbay.process.caller import Caller, working_for
from patchbay.process.platform.daemon import within_reach
from patchbay.runs.talking.live import Conversation
from support.copies import need
from support.editor import Editor, until
from support.model import ModelServer, Reply
from support.project import LINES, PATCHBAY, engines_in, is_gone
from support.terminal import Terminal

RAISE = "sed -i 's/^line_15 = 15/line_15 = 99/' a.py"
RAISED = LINES.replace("line_15 = 15", "line_15 = 99")


class Place:
    """A project with the user's settings, and a gate at which scripted agents wait."""

    def __init__(self, project, home):
        self.project, self.home, self.root = project, home, project.root
        self.wait = f"touch {home}/waiting; until [ -e {home}/go ]; do sleep 0.02; done"
        project.commit({"a.py": LINES})
        (home / ".config/patchbay").mkdir(parents=True)
        self.configure()

    def configure(self, **settings):
        (self.home / ".config/patchbay/config.yaml").write_text(json.dumps({"sandbox": "none", **settings}))

    def json(self, *words, **options):
        done = self.project.patchbay(*words, "--json", **options)
        assert done.stdout, done.stderr
        return json.loads(done.stdout)

    def detach(self, script, prompt="Raise it.", *more, command="edit"):
        return self.json(command, "-m", prompt, "--backend", f"shell:{script}", "--detach", *more)

    def start(self, script):
        words = [PATCHBAY, "edit", "-m", "Raise it.", "--backend", f"shell:{script}"]
        return subprocess.Popen(words, cwd=self.root, stdin=subprocess.DEVNULL)

    def inbox(self):
        return [(entry["needs"], entry["title"]) for entry in self.json("status")["inbox"]]

    def waiting(self):
        until((self.home / "waiting").exists)

    def go(self):
        (self.home / "go").touch()

    @property
    def engine(self):
        (process,) = engines_in(self.home)
        return process


@pytest.fixture
def place(project, home):
    return Place(project, home)


@pytest.fixture
def model(place, monkeypatch):
    with ModelServer() as server:
        for name, value in server.env.items():
            monkeypatch.setenv(name, value)
        place.configure(backend="claude", notify=f"cat >> {place.home}/notices")
        yield server


def words_in(editor):
    return "".join(event["text"] for event in editor.output if event["kind"] == "text")


def test_a_run_outlives_its_editor_and_the_next_one_gets_all_its_words(place):
    with Editor(place.root, backend=f"shell:echo Before.; {place.wait}; echo After.; {RAISE}", review="apply") as first:
        run = first.edit("a.py", wait=False)
        place.waiting()
    with Editor(place.root, ours=True) as second:
        until(lambda: words_in(second) == "Before.\n")
        place.go()
        until(lambda: second.records[-1]["status"] == "proposed")
        assert (words_in(second), place.project.read("a.py").decode()) == ("Before.\nAfter.\n", LINES)
        assert second.command("accept", id=run["id"])["status"] == "applied"


def test_without_background_a_run_ends_with_its_client_and_keeps_its_words_and_files(place):
    with Editor(place.root, backend=f"shell:{RAISE}; echo So far.; {place.wait}", background=False) as editor:
        run = editor.edit("a.py", wait=False)
        place.waiting()
    record = place.json("wait", run["id"])
    assert (record["status"], record["output"], record["files_changed"]) == ("cancelled", "So far.", ["a.py"])


@pytest.mark.parametrize(
    ("name", "status"), [("SIGINT", "cancelled"), ("SIGTERM", "cancelled"), ("SIGKILL", "proposed")]
)
def test_only_ctrl_c_and_sigterm_in_the_program_cancel_its_run(place, name, status):
    with place.start(f"{place.wait}; {RAISE}") as program:
        place.waiting()
        program.send_signal(getattr(signal, name))
    place.go()
    assert place.json("wait")["status"] == status


def test_a_question_waits_for_any_client_and_its_answer_shows_in_all(place, model):
    model.replies = [Reply(calls=[("ask_user", {"question": "Which?"})]), Reply(text="So be it.")]
    run = place.json("ask", "-m", "Choose a name.", "--detach")
    notice = json.loads(until(lambda: (place.home / "notices").exists() and (place.home / "notices").read_text()))
    assert (notice["run"], notice["needs"], notice["title"]) == (run["id"], "answer", "Choose a name")
    assert "patchbay answer" in place.project.patchbay("wait").stderr
    with Editor(place.root, ours=True) as one, Editor(place.root, ours=True) as other:
        until(lambda: one.records and other.records)
        assert one.command("status")["inbox"] == [notice]
        one.command("answer", text="Ada.")
        until(lambda: other.records[-1]["status"] == "answered")
    assert place.inbox() == [("review", "Choose a name")] and place.json("show")["output"] == "So be it."
    assert place.inbox() == [] and (place.home / "notices").read_text().count("\n") == 1


def test_a_run_of_one_editor_is_drawn_in_another_but_not_announced_there(place):
    with Editor(place.root, backend=f"shell:{RAISE}") as one, Editor(place.root) as other:
        other.open("a.py")
        other.command("runs")
        one.edit("a.py")
        until(lambda: other.client.diagnostics.get(other.uri("a.py")))
        assert place.json("reject")["status"] == "rejected"
        until(lambda: not other.client.diagnostics[other.uri("a.py")])
        assert not (other.messages or other.client.shown_documents)


def test_the_inbox_is_ordered_by_need_and_tells_conversations_apart(place):
    place.project.commit({"b.py": "b\n", "c.py": "c\n"})
    landed = place.json("wait", place.detach("echo x > x.py", "Add x.")["id"])
    place.json("accept", landed["id"])
    for name in ("b.py", "c.py"):
        place.json("wait", place.detach(f"echo more >> {name}", "Tidy it.", name)["id"])
    failing = place.detach("exit 3", "Fail.")
    until(lambda: ("review", "Fail") in place.inbox())
    place.detach(place.wait, "Yes, do that.", "--conversation", failing["id"])
    assert place.inbox() == [
        ("review", "Tidy it (b.py)"),
        ("review", "Tidy it (c.py)"),
        ("finish", "Add x"),
        (None, "Fail"),
    ]
    assert "ready for review" in place.project.patchbay("status").stdout
    elsewhere = subprocess.run([PATCHBAY, "status", "--all", "--json"], cwd=place.home, capture_output=True)
    assert len(json.loads(elsewhere.stdout)["inbox"]) == 4
    assert place.json("cancel")["status"] == "cancelled" and len(place.inbox()) == 3


def test_the_program_does_not_guess_which_run_to_answer_or_cancel(place, model):
    model.replies = lambda _: Reply(calls=[("ask_user", {"question": "Which?"})])
    runs = [place.json("ask", "-d", "-m", words, "--backend", "claude")["id"] for words in ("One?", "Two?")]
    until(lambda: [need for need, _ in place.inbox()] == ["answer"] * 2)
    for words in (["answer", "-m", "Ada."], ["cancel"]):
        done = place.project.patchbay(*words)
        assert done.returncode == 2 and all(run in done.stderr for run in runs)
    place.json("cancel", runs[1])
    assert len(model.requests) == 2 and place.json("cancel")["id"] == runs[0]


def test_the_program_lands_through_an_editor_only_where_that_has_unsaved_text(place):
    place.project.commit({"b.py": "b = 1\n"})
    with Editor(place.root) as editor:
        editor.type("a.py", "line_3 = 3", "line_3 = 'typed'")
        editor.open("b.py")
        editor.command("runs")
        script = "shell:sed -i s/typed/TYPED/ a.py; sed -i s/1/2/ b.py"
        done = place.project.patchbay("edit", "-m", "Shout.", "--yes", "--backend", script)
        assert "a.py has unsaved text in an editor" in done.stderr and "b.py has" not in done.stderr
        assert ("TYPED" in editor.text("a.py"), place.project.read("a.py").decode()) == (True, LINES)
        assert (editor.text("b.py"), place.project.read("b.py")) == ("b = 1\n", b"b = 2\n")
        assert "unsaved changes in a.py" in place.json("finish")["error"]
        editor.save_all()
        editor.command("runs")
        assert place.json("finish", "--include-mine")["commits"]


def test_an_engine_that_the_program_starts_waits_for_the_open_editors(place):
    with Editor(place.root) as editor:
        editor.type("a.py", "line_3 = 3", "line_3 = 'typed'")
        editor.command("runs")
        assert place.project.patchbay("stop").returncode == 0
        editor.command("status")
        assert engines_in(place.home) == []
        assert "typed" in place.json("ask", "-m", "Read.", "--backend", "shell:cat a.py")["output"]


def test_each_run_has_its_own_clients_variables_and_the_engine_has_none(place):
    script = 'shell:echo "$WHO $MY_SECRET_TOKEN"; git config user.name'
    for who in ("work", "home", ""):
        more = {"WHO": who, "MY_SECRET_TOKEN": who[:1] * 4} if who else {}
        more |= {"GIT_CONFIG_COUNT": "1", "GIT_CONFIG_KEY_0": "user.name", "GIT_CONFIG_VALUE_0": f"At {who}."}
        record = place.json("ask", "-m", "Who?", "--backend", script, env=os.environ | more)
        assert record["output"].split("\n")[0].strip() == f"{who} {who[:1] * 4}".strip()
    assert not {"WHO", "MY_SECRET_TOKEN"} & place.engine.environ().keys()


def test_two_clients_with_one_aws_profile_sign_with_their_own_credentials(place, model, monkeypatch):
    monkeypatch.delenv("ANTHROPIC_API_KEY")
    place.configure(backend="claude", auth_mode="bedrock")
    aws = {"AWS_PROFILE": "team", "AWS_REGION": "us-east-1"}
    for who in ("WORK", "HOME", "WORK"):
        (file := place.home / who).write_text(f"[team]\naws_access_key_id = {who}\naws_secret_access_key = dummy\n")
        model.replies = [Reply()]
        place.json("ask", "-m", "Hello.", env=os.environ | aws | {"AWS_SHARED_CREDENTIALS_FILE": str(file)})
        assert f"Credential={who}/" in model.requests[-1].headers["authorization"]


def test_a_live_agent_is_reused_only_for_the_same_variables():

    backend = type("Opening", (Backend,), {"open": lambda _, place: SimpleNamespace(workplace=place, close=int)})(
        CodingAgentConfig("x")
    )
    conversation, workplace, agents = Conversation(), type("Workplace", (), {"mcp_servers": {}}), []
    for variables in ({"KEY": "a", "PWD": "/"}, {"KEY": "a", "PWD": "/tmp"}, {"KEY": "b"}):
        with working_for(Caller(variables)):
            agents.append(conversation.agent_for(backend, workplace, None, None))
    assert agents[0] is agents[1] is not agents[2]


def test_a_commit_hook_runs_at_the_terminal_that_finishes(place):

    (hook := place.root / ".git/hooks/pre-commit").write_text("#!/bin/sh\necho Word? >/dev/tty; read word </dev/tty\n")
    hook.chmod(0o755)
    place.json("edit", "-m", "Raise it.", "--yes", "--backend", f"shell:{RAISE}")
    with Terminal(place.root, "finish") as terminal:
        terminal.see("Word?")
        terminal.enter("Please.")
        assert terminal.exit_status() == 0
    assert engines_in(place.home) and place.project.changed_lines("HEAD") == ["-line_15 = 15", "+line_15 = 99"]


def test_a_conversation_keeps_its_scratch_files_and_nobody_else_sees_them(place):
    place.project.commit({".gitignore": "*.db\n"})
    place.configure(verify={"command": "! test -e app.db"})
    first = place.json("edit", "-m", "Start.", "--backend", f"shell:echo rows > app.db; {RAISE}")
    assert first["verification"]["passed"] and first["files_changed"] == ["a.py"]
    look = ("ask", "-m", "Look.", "--backend", "shell:cat app.db || echo none")
    assert place.json(*look)["output"].strip() == "none"
    for _ in range(2):
        place.project.patchbay("stop")
        assert place.json(*look, "--conversation", first["id"])["output"].strip() == "rows"


# Faults.


def test_clients_that_start_at_once_get_one_engine_and_a_stale_socket_is_no_obstacle(place):
    for _ in range(2):
        programs = [place.start("echo $$ > f$$") for _ in range(3)]
        assert [program.wait() for program in programs] == [0] * 3
        started = [one for one in psutil.process_iter(["cmdline"]) if str(place.root) in (one.info["cmdline"] or [])]
        assert [one for one in started if not is_gone(one)] == [place.engine]
        (engine := place.engine).kill()
        until(lambda engine=engine: is_gone(engine))
        assert place.json("status")["engine"] is None


def test_only_this_user_can_reach_it_and_no_sandbox_shows_it(place, monkeypatch):
    need("bwrap", monkeypatch)
    place.configure(sandbox="bubblewrap")
    place.json("edit", "-m", "Start.", "--backend", "mock")
    sign = (address := Address.of(place.root)).sign()
    assert stat.S_IMODE(address.folder.stat().st_mode) == 0o700 and len(sign.socket) > 100
    with within_reach(sign.socket) as name, pytest.raises(AuthenticationError):
        Client(name, authkey=b"another")
    assert place.project.patchbay("run", "--", "test", "-e", str(address.folder)).returncode == 1


def test_a_killed_engine_takes_its_agents_along_and_their_words_and_files_stay(place):
    script = f"{RAISE}; echo So far.; echo $$ > {place.home}/agent; {place.wait}"
    with Editor(place.root, ours=True, backend=f"shell:{script}") as editor:
        run = editor.edit("a.py", wait=False)
        until(lambda: list(place.home.glob(".local/state/patchbay/unfinished/[!.]*")))
        agent = psutil.Process(int((place.home / "agent").read_text()))
        place.engine.kill()
        until(lambda: is_gone(agent) and editor.records[-1]["files_changed"] == ["a.py"])
        assert (editor.records[-1]["status"], editor.records[-1]["output"]) == ("interrupted", "So far.")
        assert place.inbox() == [("review", "Do it")] and "anyway" in editor.command("accept", id=run["id"])["error"]
        assert editor.command("accept", force=True)["status"] == "applied" and editor.text("a.py") == RAISED


def test_a_killed_engine_keeps_the_work_of_a_teams_tasks(place):
    scripts = {"ann": "echo 1 > first", "bob": f"{RAISE}; {place.wait}"}
    agents = [{"name": name, "backend": f"shell:{script}"} for name, script in scripts.items()]
    tasks = [{"agent": name, "description": "Do it."} for name in scripts]
    (file := place.home / "team.yaml").write_text(json.dumps({"agents": agents, "tasks": tasks}))
    with Editor(place.root, ours=True) as editor:
        team = editor.command("team", file=str(file), wait=False)
        place.waiting()
        until((place.home / ".local/state/patchbay/unfinished" / team["id"]).exists)
        place.engine.kill()
        until(lambda: editor.record(team)["files_changed"] == ["a.py", "first"])
        assert editor.command("accept", id=team["id"], force=True)["status"] == "applied"
        editor.save_all()
    assert (place.project.read("a.py").decode(), place.project.read("first")) == (RAISED, b"1\n")


def test_a_frozen_editor_costs_a_message_and_holds_up_nobody(place):
    with Editor(place.root) as editor:
        editor.open("a.py")
        editor.command("runs")
        editor.process.send_signal(signal.SIGSTOP)
        try:
            done = place.project.patchbay("edit", "-m", "Raise.", "--yes", "--backend", f"shell:seq 50000; {RAISE}")
        finally:
            editor.process.send_signal(signal.SIGCONT)
        assert "does not answer" in done.stderr and place.project.read("a.py").decode() == RAISED
        assert editor.command("runs")[0]["status"] == "applied"


def test_time_in_which_the_machine_sleeps_does_not_count(place):
    place.configure(timeout=2.5)
    place.json("edit", "-m", "Warm it.", "--backend", "shell:true")
    run = place.detach(f"{place.wait}; {RAISE}")
    place.waiting()
    place.engine.suspend()
    time.sleep(3)
    place.engine.resume()
    place.go()
    assert place.json("wait", run["id"])["status"] == "proposed"


def test_stop_also_ends_a_frozen_engine(place):
    run = place.detach(place.wait)
    (engine := place.engine).suspend()
    assert place.project.patchbay("stop").returncode == 0 and is_gone(engine)
    assert place.json("show", run["id"])["status"] == "interrupted"


def test_it_ends_with_its_project_and_the_run_says_why(place):
    run = place.detach(f"{RAISE}; {place.wait}")
    place.waiting()
    engine = place.engine
    place.root.rename(moved := place.root.with_name("moved"))
    until(lambda: is_gone(engine))
    moved.rename(place.root)
    record = place.json("show", run["id"])
    assert "moved or deleted" in record["error"] and record["files_changed"] == ["a.py"]


def test_where_none_can_start_the_program_says_so_and_works_by_itself(place):
    (state := place.home / ".local/state/patchbay").mkdir(parents=True)
    (state / "engines").touch()
    done = place.project.patchbay("edit", "-m", "Raise.", "--yes", "--detach", "--backend", f"shell:{RAISE}")
    assert "engine cannot start" in done.stderr and place.project.read("a.py").decode() == RAISED


def test_the_engine_of_another_machine_is_left_alone(place):

    other = Address(place.root, "elsewhere-0")
    other.folder.mkdir(parents=True)
    (other.folder / "elsewhere-0.sign").write_text(json.dumps(["/nowhere", "00", os.getpid(), "laptop"]))
    with FileLock(other.folder / "elsewhere-0.lock"):
        assert place.json("edit", "-m", "Raise.", "--backend", f"shell:{RAISE}")["status"] == "proposed"
        done = place.project.patchbay("stop")
    assert "An engine on laptop" in done.stderr and other.sign() and engines_in(place.home) == []


def test_after_an_upgrade_the_old_engine_finishes_its_runs_and_leaves(place, model, tmp_path, monkeypatch):
    shutil.copytree(Path(patchbay.__file__).parent, installed := tmp_path / "patchbay")
    monkeypatch.setenv("PYTHONPATH", str(tmp_path))
    model.replies = [Reply(calls=[("ask_user", {"question": "Which?"})]), Reply(text="So be it.")]
    run = place.json("ask", "-m", "Choose.", "--detach")
    assert place.json("wait")["question"]
    old = place.engine
    (installed / "news.py").write_text("NEW = True\n")
    done = place.project.patchbay("edit", "-m", "Raise.", "--backend", f"shell:{RAISE}")
    assert "another version" in done.stderr and len(engines_in(place.home)) == 2
    assert not place.json("answer", run["id"], "-m", "Ada.")["error"]
    assert place.json("wait", run["id"])["output"] == "So be it."
    until(lambda: is_gone(old))


def test_it_ends_by_itself_when_it_is_idle(place):
    start = "import runpy, patchbay.engine.server as s; s._IDLE_SECONDS = 0; runpy.run_module('patchbay.engine')"
    subprocess.run([sys.executable, "-c", start, place.root, (address := Address.of(place.root)).name])
    until(address.log.exists)
    until(lambda: not address.is_taken())
    assert address.sign() is None and address.log.read_text() == ""


@pytest.mark.parametrize("seed", range(2))
def test_whoever_is_killed_and_whenever_nothing_paid_for_or_typed_is_lost(place, seed):
    """Each task is started, landed and finished with a kill at a random moment, and then taken up again."""
    chance, project = random.Random(seed), place.project
    place.configure(verify={"command": "true"})

    def disturbed(*words):
        with subprocess.Popen([PATCHBAY, *words], cwd=place.root, stdin=subprocess.DEVNULL) as program:
            time.sleep(chance.uniform(0.1, 0.8))
            for victim in chance.choice([[program], engines_in(place.home), [program, *engines_in(place.home)]]):
                victim.kill()
        time.sleep(0.1)  # For the editor to see it, as a decision that crosses the kill is refused.

    with Editor(place.root) as editor:
        for task in range(3):
            editor.type("a.py", f"line_{task + 1} = {task + 1}\n", f"line_{task + 1} = 'typed'\n")
            editor.command("runs")
            script = f"shell:sed -i 's/^line_1{task} = .*/line_1{task} = 0/' a.py; echo {task} > f{task}; sleep 0.2"
            disturbed("edit", "-m", f"Task {task}", "--backend", script)
            started = [run for run in editor.command("runs") if run["prompt"] == f"Task {task}"]
            run = editor.record(started[0]) if started else None
            if not (run and run["hunks"]):  # Only what a killed agent wrote in its last second can be gone.
                assert run is None or run["status"] == "interrupted"
                run = editor.command("edit", prompt=f"Task {task}", backend=script)
            disturbed("accept", run["id"], "--force")
            until(lambda run=run: editor.command("accept", id=run["id"], force=True)["status"] == "applied")
            editor.save_all()
            disturbed("finish")
            until(lambda: not editor.command("finishSession")["error"] and not editor.command("status")["unfinished"])
        text = editor.text("a.py")
    assert text == project.read("a.py").decode() and (text.count("'typed'"), text.count(" = 0\n")) == (3, 3)
    assert project.git("log", "--format=%s").split("\n") == ["Task 2", "Task 1", "Task 0", "Start"]
    assert [line for line in project.changed_lines("-U0", "HEAD") if line[0] == "+"] == [
        f"+line_{number} = 'typed'" for number in (1, 2, 3)
    ]
    project.git("fsck", "--strict")
