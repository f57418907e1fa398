"""How long a key takes to be drawn, at rest and under load. It is a benchmark: `run measure_typing.py -s`."""

import statistics

from playwright.sync_api import expect

from support.model import SUBMIT, Reply, edit
from support.project import LINES

LINE = "Line %s has **bold** words and `code`.\\n\\n"
STREAMING = f"i=0; while [ $((i += 1)) -le 8000 ]; do printf '{LINE}' $i; sleep 0.005; done"
# From the key's arrival to the first frame after the editor has changed.
WATCH = """() => {
    window.delays = [];
    if (window.isWatching) return;
    window.isWatching = true;
    let pressed;
    addEventListener("keydown", (event) => (pressed = event.timeStamp), true);
    new MutationObserver((changes) => {
        if (!pressed || !changes.some(({ target }) => target.closest?.(".monaco-editor.focused .view-lines"))) return;
        const since = pressed;
        pressed = undefined;
        requestAnimationFrame(() => setTimeout(() => window.delays.push(performance.now() - since)));
    }).observe(document.body, { childList: true, subtree: true });
}"""


def measure(window, situation):
    window.page.evaluate(WATCH)
    window.keys.press("End")
    window.keys.type(" # " + "typing on and on " * 6, delay=100)
    delays = sorted(window.page.evaluate("window.delays"))
    slow = delays[int(len(delays) * 0.95)]
    print(f"\n| {situation} | {statistics.median(delays):.0f} ms | {slow:.0f} ms | {len(delays)} keys |")


def test_typing(window, model, user_file):
    names = [f"part_{number}.py" for number in range(50)]
    window.project.commit(dict.fromkeys([*names, "mine.py"], LINES))
    window.new_conversation()
    window.open("mine.py")
    window.page.wait_for_timeout(10_000)  # The editor and the server are still starting.
    measure(window, "at rest")

    user_file({"sandbox": "none", "backends": {"shell": {"command": STREAMING}}})
    window.chat.locator("button.backend").click()
    window.pick("Which backend", "shell")
    expect(window.chat.locator("button.backend")).to_have_text("shell")
    window.say("Go on at length", "ask")
    expect(window.turn).to_contain_text("Line 500 ")
    window.line("line_3 = 3").click()
    measure(window, "while an answer streams")
    for number in range(4):
        window.patchbay("ask", "-m", f"Go on, {number}", "--backend", "shell", "--detach")
    window.line("line_4 = 4").click()
    measure(window, "while five answers stream")
    window.patchbay("stop")

    edits = [
        edit(name, f"line_{line} = {line}\n", f"line_{line} = -{line}\n") for name in names for line in (2, 7, 12, 17)
    ]
    model.replies = [Reply([*edits, SUBMIT])]
    window.command("File: Save All Files")
    window.edit("Change them all")
    window.review("line_2 = -2")
    window.line("line_2 = -2").click()
    measure(window, "on the proposed side of 200 hunks in 50 files")
    window.open("mine.py")
    measure(window, "in another file, with that review open")
    window.command("Patchbay: Reject")
    expect(window.page.locator(".tab").filter(has_text="Change them all")).to_have_count(0)
