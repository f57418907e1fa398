"""What a check's result says: about new and altered tests, about what it lacked, and when there is no check."""

import os
import re
import shutil
import tempfile

import pytest

from patchbay.records import FileChange, FileState
from patchbay.runs.checking.judge import suggest_check
from patchbay.runs.checking.tests import adds_tests, weakened_tests
from support.copies import need

TEST = "import b\n\n\ndef test_b():\n    assert b.b == 1\n"
RUNNER = "python3 -B -c 'import test_b; [f() for n, f in vars(test_b).items() if n.startswith(\"test\")]'"


def codes(record):
    return [problem.code for problem in record.problems]


@pytest.mark.parametrize(
    ("claim", "evidence", "fail_without", "problems"),
    [("b.c == 2", True, True, []), ("b.b == 1", True, False, ["tests_prove_nothing"]), ("b.b == 1", False, None, [])],
)
def test_new_tests_are_tried_without_the_rest(talker, partner, project, claim, evidence, fail_without, problems):
    project.commit({"test_b.py": TEST})
    talker.settings["verify"] = {"command": RUNNER, "evidence": evidence}
    partner.acts = [{"b.py": "b = 1\nc = 2\n", "test_b.py": f"{TEST}\n\ndef test_c():\n    assert {claim}\n"}]
    run = talker.say()
    assert (run.verification.passed, run.verification.tests_fail_without, codes(run)) == (True, fail_without, problems)
    assert run.files_changed == ["b.py", "test_b.py"]


@pytest.mark.parametrize(
    ("path", "line", "is_a_test"),
    [
        ("test_b.py", '        ([[None]], "nothing"),', True),
        ("test_b.py", "        pytest.param(", True),
        ("test_b.py", "        self.assertEqual(b.b, 1)", True),
        ("a_test.go", '\t\t{"empty", "", false},', True),
        ("tests/parse.c", "    RUN_TEST(parses_nothing);", True),
        ("test_b.py", "    prepare(b)", False),
        ("b.py", "    (1, 2),", False),
    ],
)
def test_a_new_row_or_assertion_counts_as_a_new_test(path, line, is_a_test):
    assert adds_tests(FileChange(path, FileState(b"start\n"), FileState(f"start\n{line}\n".encode()))) == is_a_test


@pytest.mark.parametrize(
    ("path", "before", "after", "way"),
    [
        ("test_b.py", TEST, TEST + "\n\ndef test_c():\n    assert b.b\n", None),
        ("test_b.py", TEST, TEST + "    assert b.b > 0\n", None),
        ("test_b.py", TEST.rstrip(), TEST + "\n\ndef helper():\n    return 1\n", None),
        ("test_b.py", TEST, TEST.replace("import b", "import b, c  # Both."), None),
        ("test_b.py", TEST, TEST.replace("b.b == 1", "b.b==1"), None),
        ("test_b.py", None, TEST, None),
        ("test_b.py", TEST, TEST.replace("== 1", "== 2"), "changed"),
        ("test_b.py", TEST, TEST.replace("    assert", "    return\n    assert"), "changed"),
        ("test_b.py", TEST, TEST.replace("    assert", "    pass  # assert"), "changed"),
        ("test_b.py", TEST, TEST.replace("def ", "@pytest.mark.skip\ndef "), "skipped"),
        ("test_b.py", TEST, "import b\n", "removed"),
        ("test_b.py", TEST, None, "removed"),
        ("conftest.py", None, "collect_ignore = ['test_b.py']\n", "skipped"),
        ("a.test.js", "it('a', f)\n", "it.skip('a', f)\n", "skipped"),
        ("a_test.go", "func TestA() {\n}\n", "func TestA() {\n\tt.Skip()\n}\n", "skipped"),
        ("src/lib.rs", "fn a() {}\n#[test]\nfn t() {}\n", "fn b() {}\n#[test]\nfn t() {}\n", None),
        ("src/lib.rs", "#[test]\nfn t() {}\n", "#[test]\n#[ignore]\nfn t() {}\n", "skipped"),
        ("b.py", "assert b\n", "", None),
    ],
)
def test_only_tests_that_are_removed_skipped_or_changed_are_named(path, before, after, way):
    change = FileChange(path, *(None if text is None else FileState(text.encode()) for text in (before, after)))
    assert list(weakened_tests([change])) == ([f"{path} ({way})"] if way else [])


@pytest.mark.parametrize(
    ("command", "code", "named"),
    [
        ("no-such-runner", "check_cannot_run", "no-such-runner"),
        ("python3 -m no_such_runner", "check_cannot_run", "no_such_runner"),
        ("python3 -c \"import os; os.environ['APP_SECRET_KEY']\"", "withheld", "APP_SECRET_KEY.*verify.env"),
        ("python3 -c \"import os; os.environ['DB_HOST']\"", "withheld", "DB_HOST is set in .env"),
        ("test -f .env", "withheld", "misses .env.*verify.files"),
        ("cat certs/test.pem", "withheld", "certs/test.pem.*exclude"),
        ("python3 -c \"open('local.json')\"", "withheld", "local.json.*include"),
        ("python3 -c \"import socket; socket.create_connection(('127.0.0.1', 9))\"", "withheld", "verify.network"),
    ],
)
def test_what_no_change_can_mend_is_named_and_not_sent_for_repair(
    talker, partner, project, monkeypatch, command, code, named
):
    if "socket" in command and not shutil.which("bwrap"):
        pytest.skip("Only a sandbox withholds the network.")
    monkeypatch.setenv("APP_SECRET_KEY", "dummy-value")
    project.write({".gitignore": "local.json\n", "local.json": "{}", ".env": "DB_HOST=x\n", "certs/test.pem": ""})
    talker.settings["verify"], partner.acts = {"command": command}, [{"b.py": "b = 2\n"}]
    run = talker.say()
    told = ("failed", [code, "check_failed_before"]) if code == "withheld" else ("not_checked", [code])
    assert (len(partner.turns), (run.verification.state, codes(run))) == (1, told)
    assert re.search(named, run.problems[0].message)


@pytest.mark.parametrize("word", ["ModuleNotFoundError", "FileNotFoundError", "numberOfSteps", "DEBUG"])
def test_a_word_that_holds_the_name_of_an_error_code_is_no_obstacle(talker, partner, project, monkeypatch, word):
    project.write({".env": "DEBUG=1\n"})
    need("bwrap", monkeypatch)
    talker.settings["verify"] = {"command": f"grep -q 3 b.py || ! echo {word}"}
    partner.acts = [{"b.py": "b = 2\n"}, {"b.py": "b = 3\n"}]
    run = talker.say()
    assert (run.verification.passed, run.verification.attempts, run.warnings) == (True, 2, [])


def test_a_change_that_keeps_the_check_from_running_is_repaired(talker, partner, project):
    project.commit({"check.sh": "true\n"})
    talker.settings["verify"] = {"command": "sh check.sh"}
    partner.acts = [{"check.sh": "no-such-runner\n"}, {"check.sh": "true; true\n"}]
    run = talker.say()
    assert (run.verification.passed, run.verification.attempts, run.warnings) == (True, 2, [])


@pytest.mark.parametrize("sandbox", ["none", "auto"])
@pytest.mark.parametrize(
    ("product", "build", "problems"),
    [
        ("fast.so", "", ["tests_prove_nothing"]),
        ("build/fast.o", "date > build/test.log; ", ["tests_prove_nothing"]),
        ("fast.so", "sleep 0.05; cp fast.c fast.so; ", []),
        ("build/manual.html", "", []),
    ],
)
def test_a_check_that_passes_on_an_earlier_build_has_not_checked(
    talker, partner, project, sandbox, product, build, problems
):
    project.commit({".gitignore": "*.so\nbuild/\n", "fast.c": "good\n"})
    project.write({product: "good\n"})
    talker.settings |= {"sandbox": sandbox, "verify": {"command": f"{build}grep -q good {product}"}}
    partner.acts = [{"fast.c": "good again\n"}]
    run = talker.say()
    assert (run.verification.state, codes(run)) == ("not_checked" if problems else "passed", problems)
    assert codes(talker.service.check(run)) == problems
    assert all("did not compile fast.c" in warning for warning in run.warnings)


@pytest.mark.parametrize(
    ("file", "text", "command"),
    [
        ("build/CTestTestfile.cmake", "", "cmake --build build && ctest --test-dir build --output-on-failure"),
        ("build/meson-info/intro-tests.json", '[{"name": "t"}]', "meson test -C build"),
        ("build/meson-info/intro-tests.json", "[]", None),
    ],
)
def test_a_configured_build_folder_suggests_its_tests(project, file, text, command):
    project.write({file: text})
    assert suggest_check(project.root) == command


def test_a_variable_that_is_let_in_reaches_the_check_and_not_the_model(talker, partner, monkeypatch):
    monkeypatch.setenv("APP_SECRET_KEY", "dummy-value")
    command = 'test "$APP_SECRET_KEY" && echo "got $APP_SECRET_KEY"; grep -q 1 b.py'
    talker.settings["verify"], partner.acts = {"command": command, "env": ["APP_SECRET_KEY"]}, [{"b.py": "b = 2\n"}]
    talker.say()
    assert "got [redacted]" in partner.heard[1]


def test_a_usual_check_is_offered_once_and_runs_only_when_it_is_taken(talker, partner, project):
    project.commit({"Makefile": "test:\n\tgrep -q 2 b.py\n"})
    partner.acts = [{"b.py": "b = 2\n"}, {"b.py": "b = 22\n"}, {"b.py": "b = 222\n"}]
    first, second = talker.say(), talker.say()
    assert (codes(first), first.verification, second.warnings) == (["no_check"], None, [])
    checked = talker.service.check(second, first.problems[0].remedies[0].argument["use"])
    assert checked.verification.passed and talker.say().verification.passed
    assert project.git("status", "--porcelain") == ""


def test_a_sibling_that_the_sandbox_hides_is_named(talker, partner, project, monkeypatch):
    need("bwrap", monkeypatch)
    with tempfile.NamedTemporaryFile(dir="/tmp") as file:
        project.commit({"check.sh": f"cat {os.path.relpath(file.name, project.root)}"})
        talker.settings["verify"], partner.acts = {"command": "sh check.sh"}, [{"b.py": "b = 2\n"}]
        run = talker.say()
    assert (len(partner.turns), codes(run)[0]) == (1, "withheld") and file.name in run.warnings[0]


@pytest.mark.parametrize("sandbox", ["none", "auto"])
def test_the_button_gives_the_check_its_dotenv_and_no_model_its_values(talker, partner, project, sandbox):
    project.write({".env": "DB_HOST=db.internal\n"})
    talker.settings |= {"sandbox": sandbox, "verify": {"command": ". ./.env; echo on $DB_HOST; grep -q 2 b.py"}}
    partner.acts = [{"b.py": "b = 2\n"}, {"b.py": "b = 3\n"}, {"b.py": "b = 22\n"}]
    run = talker.say()
    assert talker.service.check(run, allow=run.problems[0].remedies[0].argument["allow"]).verification.passed
    assert talker.say().verification.passed and "on [redacted]" in partner.heard[2]


@pytest.mark.parametrize("complaint", ["no overwriting of .env.", "KeyError: HAM_SPAM"])
def test_a_public_fixture_is_offered_though_the_output_has_no_path(talker, partner, project, complaint):
    project.commit({"tests/apps/.env": "HAM_SPAM=1\n", "t.sh": f"test -f tests/apps/.env || ! echo {complaint}"})
    talker.settings["verify"], partner.acts = {"command": "sh t.sh"}, [{"b.py": "b = 2\n"}]
    run = talker.say()
    allow = run.problems[0].remedies[0].argument["allow"]
    assert (len(partner.turns), allow) == (1, {"include": ["tests/apps/.env"]})
    assert talker.service.check(run, allow=allow).verification.passed
