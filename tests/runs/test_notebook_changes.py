"""Whatever an agent does to a notebook's JSON or to a mark, what lands is whole."""

import json

import pytest

from patchbay.landing.combine import reviewed_lines
from patchbay.records import FileState
from patchbay.runs.deciding import review
from patchbay.runs.deciding.proposals import proposal_to_show
from patchbay.text.models.quoting import shortened
from patchbay.text.notebooks.notebook import fault_in
from support.desk import Desk
from support.notebooks import PLOT, code, notebook, printed, sample_cells, sources


@pytest.fixture
def desk(project):
    project.commit({"a.ipynb": notebook()})
    return Desk(project.root)


def stored(project):
    return project.read("a.ipynb").decode()


def test_what_an_agent_drops_or_lays_out_anew_comes_back(project, desk):
    bare = [{"cell_type": cell["cell_type"], "source": "".join(cell["source"])} for cell in sample_cells()]
    bare[2]["source"] = "rate = 2\nyears = 2"
    record = desk.change({"a.ipynb": json.dumps({"cells": bare, "nbformat": 4, "nbformat_minor": 4})})
    assert (record.status, stored(project)) == ("applied", notebook().replace("rate = 1", "rate = 2"))
    assert "-rate = 1\n+rate = 2\n years = 2\n" in proposal_to_show(desk.host, record).drawn()


@pytest.mark.parametrize(
    ("harm", "told"),
    [
        (("rate = 1", 'rate = "1"'), "is not JSON"),
        (('"output_type": "stream"', '"output_type": "river"'), "not a valid notebook"),
        (notebook([cell | {"outputs": []} if "outputs" in cell else cell for cell in sample_cells()]), "outputs"),
    ],
    ids=["torn", "invalid", "cleared"],
)
def test_a_harmed_notebook_waits_for_review(project, desk, harm, told):
    record = desk.change({"a.ipynb": harm})
    assert (record.status, len(record.hunks), stored(project)) == ("proposed", 1, notebook())
    assert told in record.warnings[0]


def test_an_agent_is_told_to_repair_a_notebook_that_it_broke(project, desk):
    script = (
        "if grep -q BROKEN a.ipynb; then sed -i 's/\"BROKEN/2/' a.ipynb; else sed -i 's/= 1/= \"BROKEN/' a.ipynb; fi"
    )
    desk.settings |= {"backend": f"shell:{script}", "sandbox": "none"}
    assert (desk.run().status, stored(project)) == ("applied", notebook().replace("rate = 1", "rate = 2"))


@pytest.mark.parametrize("minor", [4, 5])
@pytest.mark.parametrize("order", [(1, 2, 3), (3, 2, 1), (2, 3, 1)])
def test_hunks_land_one_by_one_in_any_order(project, desk, minor, order):
    project.commit({"a.ipynb": notebook(minor=minor), "minor": str(minor)})
    desk.settings["review"] = "preview"
    title, plot, rate, total = sample_cells()
    total["source"] = ["total = rate * years\n", "print(total)"]
    wanted = notebook([plot, rate, title, total], minor)
    record = desk.change({"a.ipynb": wanted})
    for hunk in order:
        assert desk.accept(record, hunk).error is None and fault_in(project.read("a.ipynb")) is None
    assert stored(project) == wanted
    assert desk.undo(record).status == "undone" and stored(project) == notebook(minor=minor)


@pytest.mark.parametrize("layout", [{}, {"indent": None}], ids=["indented", "one line"])
def test_a_change_merges_with_cells_that_the_user_has_run_edited_and_saved_in_another_layout(project, desk, layout):
    desk.settings["review"] = "preview"
    title, plot, rate, total = sample_cells()
    record = desk.change({"a.ipynb": notebook([title, rate, total, code("new", "print(total)")])})
    rate = code("rate", "rate = 1\nyears = 9", [printed("again\n")])
    project.write({"a.ipynb": notebook([title, plot, rate, total], **layout)})
    assert desk.accept(record).status == "applied"
    assert stored(project) == notebook([title, rate, total, code("new", "print(total)")], **layout)
    assert desk.undo(record).status == "undone" and stored(project) == notebook([title, plot, rate, total], **layout)


def test_two_new_last_cells_conflict_and_both_can_be_kept(project, desk):
    desk.settings["review"] = "preview"
    record = desk.change({"a.ipynb": notebook([*sample_cells(), code("theirs", "theirs()")])})
    project.write({"a.ipynb": notebook([*sample_cells(), code("mine", "mine()")])})
    assert desk.accept(record).status == "conflict"
    desk.accept(record, keep_both=True)
    assert sources(stored(project))[-2:] == ["mine()", "theirs()"]


def test_an_amendment_that_puts_a_cell_back_has_its_outputs(project, desk):
    desk.settings["review"] = "preview"
    record = desk.change({"a.ipynb": notebook(sample_cells()[:3])})
    before = "".join(reviewed_lines("a.ipynb", FileState(project.read("a.ipynb"))))
    desk.accept(review.amend(desk.host, record.id, "a.ipynb", before.replace("rate = 1", "rate = 5")))
    assert stored(project) == notebook().replace("rate = 1", "rate = 5")


def test_a_mark_that_a_program_writes_becomes_its_data_or_holds_the_change(project, desk):
    project.commit({"a.md": (text := f"# Old\n![](data:image/png;base64,{PLOT})\n")})
    spoiled = desk.change({"a.md": shortened(text).replace(" #", " #0")})
    assert spoiled.status == "proposed" and "has the mark" in spoiled.warnings[0]
    assert desk.change({"a.md": shortened(text).replace("Old", "New")}).status == "applied"
    assert project.read("a.md").decode() == text.replace("# Old", "# New")
