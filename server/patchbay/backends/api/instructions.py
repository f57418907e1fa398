"""What a model is told before the task. Every request pays for these words."""

from collections.abc import Iterable

from patchbay.text.models.quoting import fenced

WITH_TOOLS = """\
You work on the user's project. Paths start at the project's root, unless you are told otherwise.
Do not read again a file that the request shows, and read others only if you must.
Answer a question in Markdown, without changing a file or calling submit.
For a change, make the smallest one that does the task, in the style of the code around it.
Write real, complete text: no placeholder for omitted code, and no code fence around it.
Call submit in the same reply as your last edits. It counts only if they all succeed."""

# For a model that cannot call tools.
WITHOUT_TOOLS = """\
You work on the user's project. Answer a question in Markdown.
For a change, make the smallest one that does the task, in the style of the code around it.
Say in one line what you change. Then give each edit in this form, under its file's path:

path/to/file.py
<<<<<<< SEARCH
whole lines copied exactly from the file, enough to match only one place
=======
the lines that replace them
>>>>>>> REPLACE

To create a file, leave the SEARCH part empty. Never write a placeholder for omitted code."""

# For a small one. Change these only with `make test-model` at hand.
EDIT_BY_REWRITING = """\
You edit code. Reply with the changed code in one code block. \
Change only what the task asks for, and leave nothing out."""
REWRITE_SELECTION = "Reply with only that code after the change."
REWRITE_FILE = "Reply with the whole file after this change."
REWRITE_PART = "Reply with only the functions that change, each in full."

MCP_SERVER = "The MCP server {name} says this about its tools:\n{words}"

STEERING = "The user adds, while you work:\n{text}"

SUMMARISE = """\
You summarise a conversation between a user and a coding agent. The agent will go on from your summary alone.
Keep what the user asked for, decided and ruled out, which files were changed and how, what was found, \
and what is left to do. Give exact names and paths. Write at most 600 words, and nothing but the summary."""

AFTER_COMPACTION = """\
The conversation so far, work on the newest request included, has been replaced by this summary. \
The edits in it are made. Files that you were shown are no longer in view: read again what you need.

<summary>
{summary}
</summary>"""

NEWEST_REQUEST = "The newest request follows. Do what is left of it.\n\n{request}"


def rewrite_request(background: Iterable[str], code: str, task: str, wish: str) -> str:
    return "\n\n".join(
        filter(None, [*background, code and f"The code to change:\n{fenced(code)}", f"Task: {task}", wish])
    )


def summary_request(transcript: str, focus: str) -> str:
    wish = f" The user wants it to keep this in particular: {focus}" if focus else ""
    return f"<conversation>\n{transcript}\n</conversation>\n\nWrite the summary.{wish}"
