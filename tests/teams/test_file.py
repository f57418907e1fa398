"""Team files: what is refused, and how references are filled in."""

import json

import pytest
from hypothesis import given
from hypothesis import strategies as st

from patchbay.errors import PatchbayError
from patchbay.teams.file import Template, read_team

AGENT = {"name": "ann", "backend": "mock"}


def tasks(*descriptions):
    return [{"agent": "ann", "description": text} for text in descriptions]


def read(tmp_path, given=None, **keys):
    file = tmp_path / "team.yaml"
    file.write_text(json.dumps({"inputs": {"topic": "x"}, "agents": [AGENT], "tasks": tasks("Go.")} | keys))
    return read_team(file, given or {})


@pytest.mark.parametrize(
    ("keys", "said"),
    [
        ({"tasks": [{"agent": "anne", "description": "Go."}]}, "`tasks[0].agent`: Unknown agent 'anne'. Did you mean"),
        ({"agents": [AGENT | {"backend": "claud"}]}, "`agents[0].backend`: Unknown backend 'claud'. Did you mean"),
        ({"agents": [AGENT, AGENT]}, "a name of its own"),
        ({"agents": [{"name": "ann"}]}, "`agents[0]` has no `backend`"),
        ({"agents": [AGENT | {"role": "{rank}"}]}, "`agents[0].role`: Unknown input 'rank'"),
        ({"tasks": tasks("On {topci}.")}, "Did you mean 'topic'?"),
        ({"tasks": tasks("On `{topics}`.")}, "Did you mean 'topic'?"),
        ({"tasks": tasks("{taskResult:task2}", "Go.")}, "can only quote a task that ends before it starts"),
        ({"tasks": tasks("Go.", "{taskResult:task2}")}, "Valid values: task1."),
        ({"tasks": tasks("Go.", "{taskResult:task0}")}, "Valid values: task1."),
        ({"tasks": tasks("Go.", "{taskResult:first}")}, "Valid values: task1."),
        ({"tasks": tasks("Go.", "{taskResults:task1}")}, "Write a result as {taskResult:task1}"),
        ({"tasks": tasks("Go.", "{taskResult:task1}"), "mode": "coop"}, "run the tasks in sequence"),
        ({"tasks": tasks(*"x" * 17), "mode": "coop"}, "At most 16"),
        ({"tasks": tasks(" ")}, "`tasks[0].description` is empty"),
        ({"tasks": []}, "`tasks` is empty"),
        ({"tasks": [{"agent": "ann", "descripton": "Go."}]}, "Did you mean 'description'?"),
        ({"taks": []}, "Did you mean 'tasks'?"),
        ({"mode": "co-op"}, "Did you mean 'coop'?"),
        ({"inputs": {"python": 3.10}}, "Put it in quotes"),
        ({"inputs": {"topic": None}, "tasks": tasks("{topic}")}, "'topic', which has no value"),
        ({"given": {"topik": "y"}}, "Did you mean 'topic'?"),
    ],
)
def test_a_fault_is_named_with_its_file(tmp_path, keys, said):
    with pytest.raises(PatchbayError) as raised:
        read(tmp_path, **keys)
    assert str(raised.value).startswith(str(tmp_path / "team.yaml")) and said in str(raised.value)


@pytest.mark.parametrize(
    "code",
    [
        '{"a": {"b": 1}} {} { } {0} {a, b} {x: 1} { x } a{2,3}',
        "${HOME} {{name}} {{ topic }} <a href={url}> \\emph{word}",
        "`/users/{id}` and print(f'{value}')",
        "```python\nreturn {item}\n```",
    ],
)
def test_braces_in_code_survive(code):
    assert Template("text", code, {"topic": "x"}).fill() == code


@given(*[st.lists(st.sampled_from(["{a}", "{b}", "{taskResult:task1}", "\\1", "{", "$(x)", "\n"])).map("".join)] * 2)
def test_inputs_and_results_stay_text(value, result):
    template = Template("text", '`{a}` {"r": { taskResult : task1 }}', {"a": value, "b": "!"}, earlier=1)
    assert template.fill([result]) == f'`{value}` {{"r": {result}}}'


def test_given_inputs_outrank_the_files_and_need_not_be_text(tmp_path):
    team = read(
        tmp_path, {"topic": "y", "fast": True}, inputs={"topic": "x", "n": 3}, tasks=tasks("{topic} {n} {fast}")
    )
    assert team.jobs[0].description.fill() == "y 3 true"


def test_each_job_gets_a_name_that_is_safe_for_a_file_and_a_branch(tmp_path):
    names = ["../Ann Lee", "ann-lee", "main", "???"]
    team = read(
        tmp_path,
        agents=[AGENT | {"name": name} for name in names],
        tasks=[{"agent": name, "description": "Go."} for name in [*names, "main"]],
    )
    assert [job.name for job in team.jobs] == ["Ann-Lee", "ann-lee-2", "main-2", "agent", "main-3"]
