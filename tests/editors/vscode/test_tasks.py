"""Several tasks: trying one, a branch of its own, and accepting together."""

import json

from code_server import until
from playwright.sync_api import expect

from support.model import SUBMIT, Reply, edit


def test_a_proposal_is_tried_lifted_and_given_a_branch_and_two_land_together(own_window, project, model):
    project.commit({"a.py": "a = 1\n", "b.py": "b = 1\n"})
    window = own_window(project, {})
    model.replies = [Reply([edit(name, "1", "2"), SUBMIT]) for name in ("a.py", "a.py", "b.py")]
    window.open("a.py")
    window.edit("Raise it")
    window.review("a = 2")
    window.command("Patchbay: Try in My Files")
    until(lambda: project.read("a.py") == b"a = 2\n", "the tried line")
    expect(window.status).to_contain_text("trying a change")
    window.command("Patchbay: Lift Tried Lines")
    until(lambda: project.read("a.py") == b"a = 1\n", "the line as it was")
    window.command("Patchbay: Accept on a Branch")
    window.answer("Commit on which branch?", "raise")
    window.toast("git push -u origin raise")
    window.command("Notifications: Clear All Notifications")
    assert project.blob("raise", "a.py") == b"a = 2\n" and not project.git("status", "-s")

    for name in "ab":
        window.open(f"{name}.py")
        window.edit(f"Raise {name}")
        window.review(f"{name} = 2")
    rival = window.patchbay("edit", "-m", "Lower b", "--backend", "shell:echo 'b = 0' > b.py", "--json")
    expect(window.lens("It clashes with run")).to_be_visible()
    window.patchbay("reject", json.loads(rival.stdout)["id"])
    expect(window.lens("It clashes with run")).to_be_hidden()
    window.command("Patchbay: Accept All That Pass Together")
    until(lambda: project.read("a.py") + project.read("b.py") == b"a = 2\nb = 2\n", "both changes")
