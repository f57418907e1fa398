"""What a user does in the VS Code window. Every step waits for what it needs to see."""

import json
import re
import subprocess
from contextlib import contextmanager, nullcontext
from itertools import cycle
from pathlib import Path

from code_server import CACHE, PATIENCE, ROOT, until
from playwright.sync_api import expect

from support.project import clean_environment

SIZE = {"width": 1280, "height": 720}
SHOWN = ":visible:not(.multiDiffEntry[style*='-100000px'] *)"  # A multi-file diff parks its spare editors up there.
LOOKS = (("Default Light Modern", False), ("Default High Contrast", True))

# The notification centre closes by itself whenever it is empty, so each script looks and acts in one step.
FIND_NOTIFICATION = """text => {
    const centre = document.querySelector(".notifications-center.visible");
    if (!centre) document.querySelector("[id='status.notifications'] a").click();
    return centre?.textContent.includes(text);
}"""
HIDE_NOTIFICATIONS = """() => {
    if (document.querySelector(".notifications-center.visible"))
        document.querySelector("[id='status.notifications'] a").click();
}"""
expect.set_options(timeout=PATIENCE)


def words(text):
    """A pattern for text in an editor, which draws spaces as no-break spaces."""
    return re.compile(r"\s+".join(map(re.escape, text.split())))


class Workbench:
    """`context` is that of another window, whose storage this one then shares."""

    shows_all_looks = False

    def __init__(self, browser, server, project, workspace=None, context=None):
        self.server, self.project = server, project
        self.context = context or browser.new_context(viewport=SIZE, locale="en-US")
        self.context.set_default_timeout(PATIENCE)
        self.page = page = self.context.new_page()
        self.keys = page.keyboard
        self.status = page.locator(".statusbar-item[id$='patchbay.patchbay']")
        self.quick = page.locator(".quick-input-widget")
        self.box = self.quick.locator(".quick-input-box input")
        self.tab = page.locator(".editor-group-container.active .tab.active")
        self.code = page.locator(".editor-group-container.active .editor-instance .view-lines").first
        self.diff = page.locator(".multiDiffEditor")
        self.file_diff = page.locator(".editor-instance > .monaco-diff-editor")
        self.terminal = page.locator(".part.panel .xterm-rows").last
        self.webview = page.frame_locator("iframe.webview:not([src*=webviewView])").frame_locator("#active-frame")
        self.chat = page.frame_locator("iframe.webview[src*=webviewView]").frame_locator("#active-frame")
        self.composer = self.chat.get_by_label("Message to the agent")
        self.turn = self.chat.locator("article").last
        page.goto(
            f"{server.url}/?{f'workspace={workspace}' if workspace else f'folder={project.root}'}", timeout=120_000
        )
        expect(self.status).to_be_visible(timeout=120_000)

    def patchbay(self, *words, env={}):  # noqa: B006
        """The program, in a terminal of the same user."""
        env, program = clean_environment(self.server.home) | env, ROOT / ".venv/bin/patchbay"
        return subprocess.run(
            [program, *words], cwd=self.project.root, env=env, input="", text=True, capture_output=True
        )

    def leave_webview(self):
        """A key that is pressed in one reaches the window late."""
        self.page.evaluate("document.activeElement?.tagName == 'IFRAME' && document.activeElement.blur()")

    def _palette(self):
        self.leave_webview()
        self.keys.press("F1")
        expect(self.box).to_have_value(">")

    def command(self, title):
        self._palette()
        self.box.fill(f">{title}")
        self.row(title).click()

    def row(self, title):
        name = self.page.locator(".label-name").filter(has_text=re.compile(rf"^\s*{re.escape(title)}(…|\.\.\.)?$"))
        return self.quick.locator(".monaco-list-row").filter(has=name).first

    def asked(self, title):
        expect(self.quick.locator(".quick-input-title")).to_contain_text(title)
        expect(self.box).to_be_visible()

    def pick(self, title, choice):
        self.asked(title)
        self.box.fill(choice)
        self.row(choice).click()

    def answer(self, title, text):
        self.asked(title)
        self.box.fill(text)
        self.box.press("Enter")

    def open(self, name):
        self._palette()
        self.box.fill(str(self.project.root / name))
        self.row(name := Path(name).name).click()
        expect(self.tab).to_contain_text(name)
        expect(self.page.locator(f".monaco-editor.focused[data-uri$='/{name}']")).to_be_visible()

    def edit(self, prompt):
        self.command("Patchbay: Edit with Prompt")
        self.answer("Edit:", prompt)

    def new_conversation(self):
        self.command("Patchbay: New Conversation")
        expect(self.chat.locator(".welcome")).to_be_visible()
        expect(self.composer).to_be_focused()

    def say(self, text, kind=None):
        if kind:
            self.chat.get_by_label("Edit or ask").select_option(kind)
        self.composer.fill(text)
        self.composer.press("Enter")

    def button(self, title):
        """One of the newest turn's."""
        return self.turn.get_by_role("button", name=title, exact=True)

    def line(self, text):
        return self.page.locator(f".editor-instance .view-line{SHOWN}").filter(has_text=words(text)).first

    @contextmanager
    def settings(self, values):
        """Settings of the workspace, for a while. The editor has read them once its title is the new one."""

        file = self.project.root / ".vscode/settings.json"
        before = json.loads(file.read_text()) if file.exists() else {}

        def write(settings, title):
            self.project.write({".vscode/settings.json": json.dumps(before | settings | {"window.title": title})})
            expect(self.page).to_have_title(title)

        write(values, "with other settings")
        try:
            yield
        finally:
            write({}, "as before")

    @contextmanager
    def narrow(self):
        self.page.set_viewport_size(SIZE | {"width": 760})
        try:
            yield
        finally:
            self.page.set_viewport_size(SIZE)

    def toast(self, text):
        """Toasts fade, but the notification centre keeps them."""
        until(lambda: self.page.evaluate(FIND_NOTIFICATION, text), f"the message {text!r}")
        return self.page.locator(".notifications-center .notification-list-item").filter(has_text=text).first

    def press_button(self, message, title):
        self.toast(message).get_by_role("button", name=title, exact=True).click()
        self.hide_notifications()

    def hide_notifications(self):
        self.page.evaluate(HIDE_NOTIFICATIONS)

    def review(self, text=""):
        """Go to the proposal that is announced next."""
        self.press_button("is ready: ", "Review")
        self.reviewing(text)

    def accept(self):
        self.review()
        self.accept_in_front()

    def accept_in_front(self):
        expect(self.diff).to_be_visible()
        self.title_button("Accept").click()

    def open_terminal(self):
        self.command("Terminal: Create New Terminal")
        expect(self.terminal).to_contain_text(re.compile(r"[$#]"))
        expect(self.page.locator(".xterm-helper-textarea:focus")).to_be_attached()

    def reviewing(self, text):
        """Until it has drawn a new review, the diff editor holds the last one's lenses.

        The file that was offered beside the editor closes only after that, and its lenses with it.
        """
        lines = self.diff.locator(f".view-line{SHOWN}").filter(has_text=words(text))
        expect(lines.first).to_be_visible()
        expect(self.file_diff).to_have_count(0)
        expect(lines.first).to_be_visible()

    def lens(self, title):
        """One that can be clicked. Until VS Code has asked for them again, it shows a file's last lenses as labels."""
        return self.page.locator(f".codelens-decoration{SHOWN} > a").filter(has_text=words(title))

    def lens_label(self, title):
        return self.page.locator(f".codelens-decoration{SHOWN} > span").filter(has_text=words(title))

    def title_button(self, title):
        return self.page.locator(".editor-group-container.active .editor-actions").locator(
            f".action-label[aria-label^='{title}']"
        )

    def run(self, text):
        """A row of the inbox."""
        icon = self.page.locator(".activitybar [role=tab]").filter(has=self.page.locator("[aria-label^=Patchbay]"))
        if icon.get_attribute("aria-selected") != "true":
            icon.click()
        rows, steps = self.page.locator(".sidebar .monaco-list-row"), cycle([-9000] * 10 + [100] * 40)

        def scroll():
            """Only the rows in sight exist."""
            box = self.page.locator(".sidebar .pane").last.bounding_box()
            self.page.mouse.move(box["x"] + 40, box["y"] + 40)
            self.page.mouse.wheel(0, next(steps))
            self.page.mouse.move(0, 0)  # A row's tooltip would cover the others.

        until(lambda: rows.filter(has_text=text).count() or scroll(), f"the row {text!r}")
        return rows.filter(has_text=text).first

    def screenshot(self, name):
        """With --all-looks, also in a narrow window and in the other themes."""
        self.page.screenshot(path=CACHE / f"screenshots/{name}.png")
        for theme, is_narrow in LOOKS if self.shows_all_looks and not name.startswith("failed-test") else ():
            with self.settings({"workbench.colorTheme": theme}), self.narrow() if is_narrow else nullcontext():
                self.page.wait_for_timeout(1500)  # Nothing says when every frame has been drawn again.
                self.page.screenshot(path=CACHE / f"screenshots/{name}, {theme}.png")
