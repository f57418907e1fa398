"""What a user does in the VS Code window. Every step waits for what it needs to see."""

import re

from code_server import CACHE, until
from playwright.sync_api import expect

SIZE = {"width": 1280, "height": 720}
PATIENCE = 60_000  # Milliseconds.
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
    def __init__(self, browser, server, project):
        self.server, self.project = server, project
        self.context = browser.new_context(viewport=SIZE, locale="en-US")
        self.context.set_default_timeout(PATIENCE)
        self.page = page = self.context.new_page()
        self.keys = page.keyboard
        self.status = page.locator(".statusbar-item[id$='patchbay.patchbay']")
        self.quick = page.locator(".quick-input-widget")
        self.box = self.quick.locator(".quick-input-box input")
        self.tab = page.locator(".editor-group-container.active .tab.active")
        self.code = page.locator(".editor-group-container.active .editor-instance .view-lines").first
        self.diff = page.locator(".multiDiffEditor")
        self.webview = page.frame_locator("iframe.webview").frame_locator("#active-frame")
        page.goto(f"{server.url}/?folder={project.root}")
        expect(self.status).to_be_visible(timeout=120_000)

    def command(self, title):
        self.keys.press("F1")
        expect(self.box).to_have_value(">")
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
        self.keys.press("F1")
        expect(self.box).to_have_value(">")
        self.box.fill(str(self.project.root / name))
        self.row(name).click()
        expect(self.tab).to_contain_text(name)
        expect(self.page.locator(f".monaco-editor.focused[data-uri$='/{name}']")).to_be_visible()

    def edit(self, prompt):
        self.command("Patchbay: Edit with Prompt")
        self.answer("Edit:", prompt)

    def toast(self, text):
        """Toasts fade, but the notification centre keeps them."""
        until(lambda: self.page.evaluate(FIND_NOTIFICATION, text), f"the message {text!r}")
        return self.page.locator(".notifications-center .notification-list-item").filter(has_text=text).first

    def press_button(self, message, title):
        self.toast(message).get_by_role("button", name=title, exact=True).click()
        self.hide_notifications()

    def hide_notifications(self):
        self.page.evaluate(HIDE_NOTIFICATIONS)

    def reviewing(self, text):
        """Until it has drawn a new review, the diff editor holds the last one's lenses."""
        expect(self.diff.locator(".view-line:visible").filter(has_text=words(text)).first).to_be_visible()

    def lens(self, title):
        return self.page.locator(".codelens-decoration:visible > :is(a, span)").filter(has_text=words(title))

    def title_button(self, title):
        return self.page.locator(".editor-group-container.active .editor-actions").locator(
            f".action-label[aria-label^='{title}']"
        )

    def run(self, text):
        """A row of the Runs view."""
        icon = self.page.locator(".activitybar [role=tab]").filter(has=self.page.locator("[aria-label^=Patchbay]"))
        if icon.get_attribute("aria-selected") != "true":
            icon.click()
        return self.page.locator(".sidebar .monaco-list-row").filter(has_text=text).first

    def screenshot(self, name, height=None):
        if height:
            self.page.set_viewport_size(SIZE | {"height": height})
            self.page.wait_for_function(
                f"document.querySelector('.statusbar').getBoundingClientRect().bottom <= {height}"
            )
        self.page.screenshot(path=CACHE / f"screenshots/{name}.png")
        self.page.set_viewport_size(SIZE)
