"""Commands: their output, their time limit and the allow-list."""

import pytest

from patchbay import CodingTools


@pytest.fixture
def tools(project):
    project.write({"a.txt": "one\n", "b.txt": "two\n"})
    return CodingTools(project.root, allowed_commands=["echo", "cat", "wc", "find", "false", "sed", "git status"])


@pytest.mark.parametrize(("command", "output"), [
    ("echo 'a; b' \"$\" '$(x)' c\\ d", "a; b $ $(x) c d\n"),
    ("cat *.txt | wc -l", "2\n"),
    ("echo '*.txt' # ; touch x", "*.txt\n"),
    ("false || echo no && echo yes; echo a\n\necho b;", "no\nyes\na\nb\n"),
    ("echo 2 > out 2>&1 && cat < out 2>/dev/null", "2\n"),
    ("echo / /usr ..", "/ /usr ..\n"),
    ("sed -n '/one/p' a.txt", "one\n"),
    ("git status --short a.txt", "?? a.txt\n"),
])  # fmt: skip
def test_allowed(tools, command, output):
    assert tools.run_shell(command) == f"Exit code: 0\n{output}"


@pytest.mark.parametrize("command", [
    "touch x", "echo a; touch x", "echo a && touch x", "false || touch x", "echo a | touch x", "echo a\ntouch x",
    "echo a & touch x", "echo $(touch x)", 'echo "$(touch x)"', "echo `touch x`", 'echo "`touch x`"', "(touch x)",
    "cat <(touch x)", "A=1 touch x", "PATH=. echo a", "./echo", "echo a #'\ntouch x #'", "find . -exec touch x ';'",
    "git init x", "echo 'open", "{ touch x; }", "echo $HOME", "> x", "echo a &&",
])  # fmt: skip
def test_the_list_cannot_be_sidestepped(project, tools, command):
    assert tools.run_shell(command).startswith("Error: ")
    assert not (project.root / "x").exists()


def test_arguments_stay_in_the_folder(project, tools, tmp_path):
    (tmp_path / "secret").write_text("canary")
    (project.root / "link").symlink_to(tmp_path / "secret")
    project.write({".env": "canary"})
    up = f"../{tmp_path.name}/secret"
    paths = [tmp_path / "secret", up, f"< {up}", f"--file={up}", "link", "li*", ".git/config", ".env", ".e*", "~/x"]
    for command in [*(f"cat {path}" for path in paths), f"echo a > {up}", f"echo a >>{tmp_path}/new"]:
        assert tools.run_shell(command).startswith("Error: "), command
    assert "/no-such-folder/x is outside" in CodingTools(project.root).run_shell("touch /no-such-folder/x")
    assert tools.run_shell(f"cat {project.root}/a.txt") == "Exit code: 0\none\n"


def test_unrestricted_output_keeps_its_tail_and_no_key(project, monkeypatch):
    monkeypatch.setenv("ANTHROPIC_API_KEY", "dummy-key")
    tools = CodingTools(project.root, restrict_to_base_dir=False, max_lines=2, max_bytes=20)
    said = tools.run_shell("seq 1000; echo bad$ANTHROPIC_API_KEY >&2; exit 3")
    assert said == "Exit code: 3\n[Output truncated: the last 2 of 1001 lines follow.]\n1000\nbad\n"
    assert tools.run_shell("seq -s, 1000").endswith("]\n96,997,998,999,1000\n")


def test_a_timeout_keeps_what_was_printed(project):
    said = CodingTools(project.root).run_shell("echo started; sleep 60", timeout=1)
    assert said == "Error: The command timed out after 1 seconds.\nstarted"
