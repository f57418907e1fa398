"""A run waits, whole, rather than commit what the user would not expect in it."""

import pytest

from patchbay.landing.finishing.commit_plan import SecretFinder
from patchbay.runs.deciding import review
from support.desk import Desk
from support.project import LINES

FIVE = {"a.py": ("= 5\n", "= 50\n")}
KEY = "ghp_" + "a1" * 18


@pytest.fixture
def desk(project):
    project.commit({"a.py": LINES, "b.py": "def f(x):\n    a = 1\n    return a\n", ".gitignore": "lib/\n"})
    return Desk(project.root)


def edit(project, name, old, new):
    text = project.read(name).decode()
    assert old in text
    project.write({name: text.replace(old, new, 1)})


def own_line_after_a_restore(project, desk):
    desk.change(FIVE | {"b.py": ("    return", "    validate(x)\n    return")})
    project.git("restore", "b.py")
    edit(project, "b.py", "    return", "    print('canary', TOKEN)\n    return")
    return "b.py"


def own_file_after_a_clean(project, desk):
    desk.change(FIVE | {"notes.md": "# Usage\n\nCall f with a number.\n"})
    project.git("clean", "-fq")
    project.write({"notes.md": "canary: ask for a raise\n"})
    return "notes.md"


def password_filled_in(project, desk):
    desk.change(FIVE | {"settings.py": 'HOST = "db"\nPASSWORD = ""\nPORT = 1\n'})
    edit(project, "settings.py", '""', '"canary"')
    return "settings.py"


def password_in_yaml(project, desk):
    desk.change(FIVE | {"db.yml": "db:\n  host: db\n  password: fill-me-in\n"})
    edit(project, "db.yml", "fill-me-in", "canary")
    return "db.yml"


def password_in_an_amendment(project, desk):
    run = desk.change(FIVE | {"settings.py": 'PASSWORD = ""\n'}, review="preview")
    desk.accept(review.amend(desk.host, run.id, "settings.py", 'PASSWORD = "canary"\n'))
    return "settings.py"


def key_in_a_call(project, desk):
    desk.change(FIVE | {"b.py": ("a = 1", "a = connect(host, key)")})
    edit(project, "b.py", "key", f"'{KEY}canary'")
    return "b.py"


def ignored_afterwards(project, desk):
    desk.change(FIVE | {"local.py": "NAME = 'you'\nDEBUG = True\n"})
    project.write({"local.py": "NAME = 'canary'\nDEBUG = True\n", ".git/info/exclude": "local.py\n"})
    return "local.py"


def source_in_an_ignored_folder(project, desk):
    assert desk.change(FIVE | {"lib/util.py": "canary = 1\n"}).ignored == ["lib/util.py"]
    return "lib/util.py"


def renamed_to_an_ignored_name(project, desk):
    desk.change(FIVE | {"b.py": None, "lib/b.py": project.read("b.py") + b"canary = 1\n"})
    return "lib/b.py"


@pytest.mark.parametrize("way", ["add", "omit"])
@pytest.mark.parametrize("surprise", [
    own_line_after_a_restore, own_file_after_a_clean, password_filled_in, password_in_yaml, key_in_a_call,
    password_in_an_amendment, ignored_afterwards, source_in_an_ignored_folder, renamed_to_an_ignored_name,
])  # fmt: skip
def test_the_run_waits_and_offers_to_add_or_omit_that_part(project, desk, surprise, way):
    path = surprise(project, desk)
    saved, waiting = project.read(path), desk.finish(include_mine=True)
    assert waiting.commits == [] and path in waiting.error and "canary" not in waiting.error
    (problem,) = waiting.problems
    (remedy,) = (remedy for remedy in problem.remedies if way in remedy.argument)
    assert (problem.code, remedy.argument[way], remedy.argument["include_mine"]) == ("add_or_omit", [path], True)
    done = desk.finish(**{way: [path]})
    assert (done.error, len(done.commits), project.read(path)) == (None, 1, saved)
    assert "+line_5 = 50" in project.changed_lines("HEAD")
    assert ("canary" in project.git("log", "-p", "--all", "--reflog")) == (way == "add")
    assert "canary" not in project.git("diff", "--cached")


def test_a_secret_is_decided_apart_from_an_ignored_source(project, desk):
    desk.change({"lib/util.py": "n = 1\n", "settings.py": 'PASSWORD = ""\n'})
    edit(project, "settings.py", '""', '"canary"')
    assert desk.finish().problems[0].remedies[0].argument["add"] == ["settings.py"]
    then = desk.finish(omit=["settings.py"]).problems[0].remedies[0].argument
    assert (then["add"], then["omit"]) == (["lib/util.py"], ["settings.py"])


def test_without_the_secret_the_file_is_committed_as_the_agent_wrote_it(project, desk):
    desk.finish(omit=[password_in_yaml(project, desk)])
    assert project.blob("HEAD", "db.yml").endswith(b"password: fill-me-in\n")


@pytest.mark.parametrize("squash", [False, True])
def test_a_password_that_the_agent_removed_is_not_committed_as_the_users_part(project, desk, squash):
    edit(project, "a.py", "line_5 = 5", "password = 'canary'")
    desk.change({"a.py": ("'canary'", "environ['PASSWORD']")})
    assert desk.finish(include_mine=True, squash=squash).error is None
    assert "canary" not in project.git("log", "-p") and project.git("status", "--porcelain") == ""


def test_a_password_that_stood_there_between_two_runs_is_not_committed(project, desk):
    password_filled_in(project, desk)
    desk.change({"settings.py": ("PORT = 1", "PORT = 2")})
    edit(project, "settings.py", "canary", "")
    assert desk.finish().commits == []
    assert desk.finish(omit=["settings.py"], include_mine=True).error is None
    assert "canary" not in project.git("log", "-p") and project.git("status", "--porcelain") == ""


def test_a_tracked_file_and_the_agents_own_example_do_not_wait(project, desk):
    project.write({"lib/kept.py": "n = 1\n"})
    project.git("add", "-f", "lib/kept.py")
    project.git("commit", "-qm", "Keep it")
    desk.change({"lib/kept.py": "n = 2\n", "test_login.py": "password='example'\n", "lib/new.py": "n = 3\n"})
    project.git("add", "-f", "lib/new.py")
    project.write({"test_login.py": 'password = "example"\n'})
    assert (desk.finish().error, project.git("status", "--porcelain")) == (None, "")


@pytest.mark.parametrize(("path", "text", "expected"), [
    ("a.py", 'DB_PASSWORD: str = "hunter"', True), ("a.py", 'env["API_KEY"] = "abcdef"', True),
    ("a.php", "define('DB_PASS', 'hunter');", True), ("a.json", '{"clientSecret": "hunter"}', True),
    ("a.xml", "<password>hunter</password>", True), ("a.py", "url = 'postgres://me:hunter@db'", True),
    ("a.ini", "password = hunter", True), ("Dockerfile", "ENV NPM_TOKEN=hunter", True), ("a.go", f"f({KEY})", True),
    ("a.py", "password: str", False), ("a.py", "token = next_token", False), ("a.py", 'password = ""', False),
    ("a.py", 'login(password="", user="me")', False), ("a.yml", "token: ${{ secrets.TOKEN }}", False),
    ("a.yml", "persist-credentials: false", False), ("a.py", 'if token == "name":', False),
    ("a.py", 'bypass = "always"', False), ("a.js", 'key: "settings_of_the_user_v2"', False),
    ("a.js", 'key: "9f8a7c6b5d4e3f2a1b0c9d8e"', True),
])  # fmt: skip
def test_what_looks_like_a_secret(path, text, expected):
    assert SecretFinder({}).is_in(path, text) is expected
