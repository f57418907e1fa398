"""Takes the README's picture of a terminal: `run -o python_files=picture.py`. It needs Chromium."""

import io
import os
import subprocess
from pathlib import Path

from rich.console import Console
from rich.terminal_theme import MONOKAI
from rich.text import Text

from editors.terminal.screen import Screen
from support.model import Call, Reply, edit
from support.project import PATCHBAY

PICTURE = Path(__file__).parents[3] / "docs/images/terminal.png"
FILES = {
    "items.py": "class Item:\n    price = 2\n",
    "cart.py": "from items import Item\n\nCART = [Item()]\n",
    "search.py": "def find(names, word):\n    return [name for name in names if word in name]\n",
}
TASKS = {
    "Ignore case in search": edit("search.py", "word in name]", "word.lower() in name.lower()]"),
    "Rename price to amount": edit("items.py", "price", "amount"),
    "Show the total price": edit("cart.py", "[Item()]", "[Item()]\nTOTAL = sum(item.price for item in CART)"),
}
PAGE = '<body style="margin:18px;background:#14181f;color:#e6edf3"><pre style="font:15px/1.4 monospace">{code}</pre>'


def test_three_tasks(project, model, settings, tmp_path):
    def reply(request):
        task = next(task for task in TASKS if task in request.body)
        return Reply([TASKS[task], Call("submit", {"summary": task})], text="")

    project.commit(FILES)
    settings(verify={"command": "python3 -c 'import sys; sys.tracebacklimit = 0; import cart, search'"})
    model.replies = reply
    path = f"{Path(PATCHBAY).parent}:{os.environ['PATH']}"
    env = os.environ | model.env | {"PATH": path, "PS1": r"\[\e[1;32m\]$ \[\e[0m\]"}
    screen = Screen(tmp_path, ["bash", "--norc"], project.root, env)
    screen.resize(84, 40)
    for number, task in enumerate(TASKS, 1):
        screen.enter(f'patchbay edit -d -m "{task}"')
        screen.wait(lambda number=number: project.patchbay("status").stdout.count("ready for review") == number)
    for command, end in (("status", "title"), ("accept --all", "2 of 3"), ("finish", "Committed")):
        screen.enter(f"patchbay {command}")
        screen.see(rf"(?s){end}.*^\$ *$")

    console = Console(record=True, file=io.StringIO(), width=84)
    console.print(shown := Text.from_ansi(screen._run("capture-pane", "-pe").rstrip()))
    screen.close()
    (tmp_path / "page.html").write_text(console.export_html(theme=MONOKAI, code_format=PAGE, inline_styles=True))
    flags = ["--headless", "--disable-gpu", "--disable-background-networking", *["--no-sandbox"] * (os.getuid() == 0)]
    size = f"--window-size=800,{21 * len(shown.split()) + 36}"
    subprocess.run(["chromium", *flags, size, f"--screenshot={PICTURE}", tmp_path / "page.html"], check=True)
