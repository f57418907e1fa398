"""What a user presses in each editor. Neovim, Helix and Emacs have the text that `patchbay setup` prints, and ruff."""

import json
import re
from typing import ClassVar

from editors.terminal.screen import PROGRAMS, ROOT, Screen, until
from support.project import PATCHBAY


def readme_snippet():
    readme = (ROOT / "README.md").read_text()
    return re.search(r"<!-- neovim -->\s*```lua\n(.*?)```\s*<!-- /neovim -->", readme, re.DOTALL)[1]


class User:
    def __init__(self, home, project, env, setup):
        self.home, self.project, self._env, self._setup = home, project, env, setup
        self.screen = self.review = None

    def start(self, name):
        self.screen = Screen(self.home, [*self.install(), name], self.project.root, self._env)
        self.screen.see(self.status_line(name))
        return self.screen

    def _write(self, name, text):
        path = self.home / name
        path.parent.mkdir(parents=True, exist_ok=True)
        with path.open("a") as file:
            file.write(text)

    def open(self, *names):
        for name in names:
            self.visit(name)
            self.screen.see(self.status_line(name))

    def saved(self, files):
        """Save everything, and wait for those files to be so."""
        self.save()
        wanted = {name: data.encode() if isinstance(data, str) else data for name, data in files.items()}

        def wrong():
            found = {name: (self.project.root / name).exists() and self.project.read(name) for name in wanted}
            return {name: data for name, data in found.items() if data != wanted[name]}

        until(lambda: not wrong(), lambda: f"{wrong()}\n{self.screen.text()}")

    def read(self, page):
        """It opens by itself, where that leaves the keyboard alone."""

    def show_last_run(self):
        self.command("show")

    def edit(self, prompt):
        self.command("edit", prompt)

    def ask(self, question):
        self.command("ask", question)

    def refine(self, feedback):
        self.command("refine", feedback)

    def follow_up(self, verb, prompt):
        self.command({"edit": "continue", "ask": "discuss"}[verb], prompt)

    def continue_page(self, words, verb):
        """The cursor is at the end of a conversation's page."""
        self.screen.type(f"A{words}")
        self.end_typing()
        self.action(f"Follow up: {verb}")

    def start_without_file(self):
        self.screen = Screen(self.home, self.install_without_file(), self.project.root, self._env)
        self.screen.see(r"\[No Name\]|\*scratch\*")
        return self.screen


class Commenter(User):
    """In an editor with no commands of ours, everything is a code action."""

    _comments = 0

    def command(self, verb, text=""):
        """A prompt is a comment, here at the end of the first line that has none."""
        if not text:
            return self.action({"accept": "Accept all", "reject": "Reject all"}.get(verb, verb.title()))
        self._comments += 1
        self.begin_typing(self._comments)
        self.screen.type(f"  # AI{'?' if verb == 'ask' else ':'} {text}")
        self.end_typing()
        titles = {"edit": "Do", "ask": "Ask", "refine": "Refine the proposal:", "steer": "Steer claude:"}
        return self.action(f'{titles.get(verb, verb.title())} "{text}')


class Neovim(User):
    name = "neovim"
    COMMAND = (
        PROGRAMS / "nvim",
        "+lua vim.wait(60000, function() return vim.lsp.get_clients({name='patchbay'})[1] end)",
    )
    RUFF = """
        vim.lsp.config('ruff', { cmd = { 'ruff', 'server' }, filetypes = { 'python' } })
        vim.lsp.enable('ruff')
        vim.diagnostic.config({ virtual_text = true })
    """

    def install(self):
        self._write(".config/nvim/init.lua", f"{self.RUFF}\nvim.o.fixendofline = false\n")
        if self.review:
            settings = f"{{ patchbay = {{ review = '{self.review}' }} }}"
            self._write(".config/nvim/init.lua", f"vim.lsp.config('patchbay', {{ settings = {settings} }})")
        self._write(".config/nvim/plugin/patchbay.lua", self._setup("neovim"))
        return self.COMMAND

    def format_on_save(self):
        formatting = "function() vim.lsp.buf.format({ name = 'ruff', timeout_ms = 30000 }) end"
        self._write(
            ".config/nvim/init.lua", f"vim.api.nvim_create_autocmd('BufWritePre', {{ callback = {formatting} }})\n"
        )

    def install_without_file(self):
        return self.install()[:1]

    def status_line(self, name):
        return rf"^{re.escape(name)} .* \d+,\d"

    def find(self, text):
        self.screen.enter(f"/{text}")

    def choose_answer(self, label):
        self.command("answer")
        self.screen.enter(self.screen.see(rf"^(\d+): {label}")[1])

    def visit(self, name):
        self.screen.enter(":edit " + name.replace("%", r"\%"))

    def go(self, line):
        self.screen.type(f"{line}G")

    def go_to_diagnostic(self):
        self.screen.see("Undefined name")
        self.screen.type("]d")

    def go_in_diff(self, text):
        self.screen.see("^diff --git")
        self.screen.enter(f":wincmd b | call search('{text}')")

    def select_lines(self, first, last):
        self.screen.type(f"{first}GV{last}G")

    def enter_page(self):
        self.screen.enter(":wincmd b")

    def leave_page(self):
        self.screen.type("q")

    def command(self, verb, text=""):
        self.screen.enter(f":Patchbay {verb} {text}")

    def action(self, title):
        self.screen.type("gra")
        self.screen.see("Type number")
        self.screen.enter(self.screen.see(rf"^(\d+): Patchbay: {title}")[1])
        self.screen.lose("Type number")

    def begin_typing(self, line):
        self.screen.type(f"{line}GA")

    def end_typing(self):
        self.screen.press("C-\\", "C-n")

    def save(self):
        self.screen.enter(":silent wall")


class PluginNeovim(Neovim):
    """With the plug-in, and its status at the right of the status line."""

    name = "plugin_neovim"
    STATUS_LINE = "vim.o.statusline = [[%f %m %l,%c %=%{%v:lua.require'patchbay'.statusline()%}]]"
    serve = "'serve'"

    def install(self):
        self._write(".config/nvim/init.lua", f"{self.STATUS_LINE}\n{self.RUFF}\n")
        options = f"{{ cmd = {{ {json.dumps(PATCHBAY)}, {self.serve} }} }}"
        loading = f"vim.opt.runtimepath:append({json.dumps(str(ROOT / 'client-neovim'))})"
        self._write(".config/nvim/init.lua", f"{loading}\nrequire('patchbay').setup({options})\n")
        return self.COMMAND

    def start_again_without_file(self):
        self.screen.wait_for_end()
        self.screen = Screen(self.home, self.COMMAND[:1], self.project.root, self._env)
        self.screen.see(r"\[No Name\]")
        return self.screen

    def press_button(self, label):
        """In the current window."""
        self.screen.see(f"▸ {label}")
        self.screen.enter(f":call search('▸ {label}', 'bc')\r")

    def pick(self, pattern):
        self.screen.enter(self.screen.see(rf"^(\d+): {pattern}")[1])
        self.screen.lose("Type number")


class ReadmeNeovim(Commenter, Neovim):
    name = "readme_neovim"

    def install(self):
        (self.home / "bin/patchbay").symlink_to(PATCHBAY)
        self._write(".config/nvim/init.lua", readme_snippet())
        return self.COMMAND


class Helix(Commenter):
    name = "helix"

    def install(self):
        self._write(
            ".config/helix/config.toml",
            '[editor]\npopup-border = "all"\nauto-pairs = false\ninsert-final-newline = false\n',
        )
        self._write(".config/helix/languages.toml", self._setup("helix"))
        if self.review:
            settings = f'[language-server.patchbay.config.patchbay]\nreview = "{self.review}"\n'
            self._write(".config/helix/languages.toml", settings)
        return [PROGRAMS / "hx", "-v", "--log", self.home / "helix.log"]

    def status_line(self, name):
        return rf"NOR .* {re.escape(name)}"

    def start(self, name):
        screen = super().start(name)
        log = self.home / "helix.log"
        screen.wait(lambda: re.search('patchbay <- .*"workspace/configuration"', log.read_text()))
        return screen

    def visit(self, name):
        self.screen.enter(f":open '{name}'")

    def go(self, line):
        self.screen.type(f"{line}gg")

    def go_to_diagnostic(self):
        self.screen.see("NOR .*● 1")
        self.screen.type("]d")

    def go_in_diff(self, text):
        self.action("Show the diff")
        self.screen.see("diff --git")
        self.find(text)

    def read(self, page):
        news = {"answer": "answered.* Use", "diff": "proposes", "request": "needs a"}.get(page, "has a")
        self.screen.see(f"Patchbay: claude {news}")
        self.action(f"(Show|Read) the {page}")

    def enter_page(self):
        """A page that opens has the focus."""

    def leave_page(self):
        self.screen.enter(":buffer-close")

    def find(self, text):
        self.screen.enter(f"/{text}")

    def follow_up(self, verb, prompt):
        """On the answer's page, which has the keyboard."""
        self.begin_typing(1)
        self.screen.type(f"  # AI{'?' if verb == 'ask' else ':'} {prompt}")
        self.end_typing()
        self.action(f"Follow up: {'ask' if verb == 'ask' else 'do'}")

    def continue_page(self, words, verb):
        self.screen.type(f"A{words}")
        self.screen.see(" INS ")
        self.end_typing()
        self.action(f"Follow up: {verb}")

    def choose_answer(self, label):
        self.action(label)

    def show_last_run(self):
        self.screen.enter(":lsp-workspace-command patchbay.show")

    def action(self, title):
        self.screen.type(" a")
        menu = self.screen.see(rf"┌─+┐.*\n((?:.*│.*\n)*?).*│ ?Patchbay: {title}")
        self.screen.press(*["Down"] * menu[1].count("\n"), "Enter")
        self.screen.lose("│ ?Patchbay: ")

    def begin_typing(self, line):
        self.screen.type(f"{line}ggA")
        self.screen.see(" INS ")

    def end_typing(self):
        self.screen.press("Escape")
        self.screen.see(" NOR ")

    def save(self):
        self.screen.enter(":write-all")


class Emacs(User):
    name = "emacs"
    KEYS: ClassVar = {
        "ask": "q", "accept": "y", "reject": "n", "redo": "U", "continue": "E", "discuss": "Q", "answer": "\r",
        "steer": "t", "attach": "@", "comment": ";", "amend": "m", "check": "k", "reopen": "o", "review": "R",
        "resolve": "x", "commit-message": "M", "conversation": "v", "runs": "L", "rewind": "w", "status": "i",
    }  # fmt: skip
    INIT = """
        (setq inhibit-startup-screen t make-backup-files nil create-lockfiles nil native-comp-jit-compilation nil
              python-indent-guess-indent-offset nil mode-require-final-newline nil)
        (setq auto-save-default nil eglot-stay-out-of '(eldoc)) ; Both would write over messages.
        (global-eldoc-mode -1)
        (require 'eglot)
    """

    def install(self):
        ruff = """(add-to-list 'eglot-server-programs '(python-mode "ruff" "server"))
                  (add-hook 'python-mode-hook #'eglot-ensure)"""
        self._write(".emacs.d/init.el", f'{self.INIT} {ruff} (load "~/.emacs.d/patchbay")')
        if self.review:
            self._write(".emacs.d/init.el", f"""(setq patchbay-settings '(:review "{self.review}"))""")
        self._write(".emacs.d/patchbay.el", self._setup("emacs"))
        return [PROGRAMS / "emacs", "-nw"]

    def install_without_file(self):
        return self.install()

    def find(self, text):
        self.screen.enter(f"\x1b<\x13{text}")

    def continue_page(self, words, verb):
        self.screen.type(words + {"ask": "\x03\x11", "do": "\x03\x03"}[verb])

    def choose_answer(self, label):
        self.command("answer")
        self.screen.see("possible completion")
        self.screen.enter(label)

    def status_line(self, name):
        return rf"^-.*F1 +{re.escape(name)} "

    def start(self, name):
        screen = super().start(name)
        # Eglot connects after the first command.
        screen.enter("\x1b:t\r\x1b:(progn (while (not (eglot-managed-p)) (sleep-for .02)) (* 6 7))")
        screen.see("^42")
        return screen

    def visit(self, name):
        self.screen.enter(f"\x18\x06{name}")

    def go(self, line):
        self.screen.enter(f"\x1bgg{line}")

    def go_to_diagnostic(self):
        self.screen.see(r"Flymake\[(1|0 1)")
        self.screen.enter("\x1bxflymake-goto-next-error")

    def go_in_diff(self, text):
        self.screen.see("diff --git")
        self.screen.enter(f"\x18o\x13{text}")

    def select_lines(self, first, last):
        self.go(first)
        self.screen.press("C-Space")
        self.go(last + 1)

    def enter_page(self):
        self.screen.type("\x18o")

    def leave_page(self):
        self.screen.type("\x180")

    def command(self, verb, text=""):
        key = self.KEYS.get(verb, verb[0])
        self.screen.type(f"\x03b{key}{text}\r" if text else f"\x03b{key}")

    def action(self, title):
        self.screen.type("\x03ba")
        self.screen.see("possible completion")
        self.screen.enter(title.replace(" ", "\x11 ") + "\t")
        self.screen.lose("possible completion")

    def begin_typing(self, line):
        self.go(line)
        self.screen.press("C-e")

    def end_typing(self):
        pass

    def save(self):
        self.screen.type("\x15\x18s")


class Eglot(Commenter, Emacs):
    """With Patchbay as eglot's one server, as docs/editors.md has it."""

    name = "eglot"

    def install(self):
        (self.home / "bin/patchbay").symlink_to(PATCHBAY)
        snippet = re.search(r"```elisp\n(.*?)```", (ROOT / "docs/editors.md").read_text(), re.DOTALL)[1]
        self._write(".emacs.d/init.el", f"{self.INIT} {snippet.replace('sql-mode', 'python-mode')}")
        return [PROGRAMS / "emacs", "-nw"]

    def action(self, title):
        self.screen.enter("\x1bxeglot-code-actions")
        self.screen.see("Pick an action")
        self.screen.enter(f"Patchbay: {title}".replace(" ", "\x11 ") + "\t")
        self.screen.lose("Pick an action")
