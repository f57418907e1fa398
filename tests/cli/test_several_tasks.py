"""Several tasks, through the program."""

import json


def propose(call, command):
    return json.loads(call("edit", "-m", command, "--backend", f"shell:{command}", "--json")[1])["id"]


def test_no_decision_is_a_guess_and_all_are_checked_oldest_first(call, configure, project):
    configure('[verify]\ncommand = "! [ -e x -a -e y ]"')
    first, second = propose(call, "touch x"), propose(call, "touch y")
    for command in ("accept", "reject", "try"):
        status, _, said = call(command)
        assert status == 2 and first in said and second in said
    assert call("accept", first, second, "--hunk", "1")[0] == call("accept", first, "--all")[0] == 2
    status, printed, _ = call("check", second, first, "--json")
    assert (status, [bool(run["error"]) for run in json.loads(printed)]) == (1, [False, True])
    status, _, said = call("accept", "--all")
    assert status == 1 and f"patchbay refine {second}" in said and project.git("status", "-s") == "?? x"
    status, _, said = call("accept", "--branch", "why")
    assert status == 0 and "git push -u origin why" in said and "stale" not in said


def test_a_command_gives_its_status_and_the_lines_are_lifted_whatever_becomes_of_it(call, configure, project):
    configure("")
    propose(call, "touch x")
    assert project.patchbay("try", "--", "sh", "-c", "test -e x && exit 7").returncode == 7
    assert project.patchbay("try", "--", "no-such-program").returncode == 1 and not project.git("status", "-s")
    assert project.patchbay("try", "--", "sh", "-c", "kill $PPID; sleep 9").returncode == 130
    assert not project.git("status", "-s") and call("try")[0] == 0
    assert project.patchbay("stop").returncode == 0 and "being tried" in project.patchbay("status").stdout
    assert call("try", "--off")[0] == 0 and not project.git("status", "-s")
