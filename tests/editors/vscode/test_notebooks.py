"""A prompt from a cell of a notebook."""

import json

from code_server import until
from playwright.sync_api import expect
from workbench import words

from support.model import SUBMIT, Reply, edit
from support.notebooks import code, notebook, printed, sources


def test_a_prompt_from_a_cell_lands_in_the_open_notebook(window, model):
    cells = [code("rate", "rate = 1", [printed("one\n")]), code("total", "total = rate * 12", [printed("twelve\n")])]
    window.project.commit({"loan.ipynb": notebook(cells)})
    model.replies = [
        Reply(calls=[edit("loan.ipynb", "rate = 1", "rate = 2"), SUBMIT]),
        Reply(calls=[edit("loan.ipynb", "total = rate * 12", "total = rate * 12\n# %% [code]\nprint(total)"), SUBMIT]),
    ]

    def line(text):
        return window.page.locator(".notebookOverlay .view-line:visible").filter(has_text=words(text)).first

    def prompt_and_accept(at, proposed):
        line(at).click()
        window.edit("Change it.")
        window.review(proposed)
        window.title_button("Accept").first.click()
        expect(line(proposed)).to_be_visible()

    window.keys.press("F1")
    window.box.fill(str(window.project.root / "loan.ipynb"))
    window.row("loan.ipynb").click()
    prompt_and_accept("rate = 1", "rate = 2")
    assert "Selection (line 2)" in json.dumps(model.requests[0], default=vars)
    until(lambda: sources(window.project.read("loan.ipynb").decode())[0] == "rate = 2", "the notebook to be saved")
    prompt_and_accept("total = rate", "print(total)")
    saved = window.project.read("loan.ipynb").decode()
    assert sources(saved) == ["rate = 2", "total = rate * 12", "print(total)"]
    assert [cell["outputs"] for cell in json.loads(saved)["cells"]] == [[printed("one\n")], [printed("twelve\n")], []]
    expect(window.page.locator("[id='status.problems'] a")).to_have_attribute("aria-label", "No Problems")


def test_a_comment_in_a_cell_has_its_lens_and_a_cell_has_actions(window, model):
    window.project.commit({"asked.ipynb": notebook([code("one", "x = 1"), code("two", "y = 2  # AI: double it")])})
    model.replies = [Reply([edit("asked.ipynb", "y = 2", "y = 4"), SUBMIT])]
    window.keys.press("F1")
    window.box.fill(str(window.project.root / "asked.ipynb"))
    window.row("asked.ipynb").click()
    window.page.locator(".notebookOverlay .view-line:visible").filter(has_text=words("y = 2")).click()
    expect(window.lens("Do this")).to_be_visible()
    window.keys.press("Control+.")
    window.page.locator(".action-widget .monaco-list-row").filter(has_text='Patchbay: Do "double it').click(force=True)
    window.review("y = 4")
    window.command("Patchbay: Reject")
