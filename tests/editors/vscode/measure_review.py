"""How long a review of 1,000 files takes to open: `run measure_review.py -s`. It asserts no time."""

import time

from playwright.sync_api import expect

IS_DRAWN = """() => [...document.querySelectorAll(".multiDiffEditor .view-line")].some(
    (line) => /n0\\s=\\s2/.test(line.textContent)
)"""


def test_a_thousand_files(own_window, project):
    project.commit({f"src/f{number:03}.py": f"n{number} = 1\n" * 20 for number in range(1000)})
    window = own_window(project, {})
    window.patchbay("edit", "-m", "Raise all", "--backend", "shell:sed -i '10s/= 1/= 2/' src/*.py")
    row = window.run("Raise all")
    expect(row).to_contain_text("ready for review")
    window.page.wait_for_timeout(5000)
    row.hover()
    began = time.perf_counter()
    window.page.mouse.down(), window.page.mouse.up()
    window.page.wait_for_function(IS_DRAWN)  # In each frame. An `expect` would look ever more seldom.
    print(f"\nThe first file is drawn after {time.perf_counter() - began:.2f} s.")
    window.reviewing("n0 = 2")
