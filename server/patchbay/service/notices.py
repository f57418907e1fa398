"""Telling a user who is not looking that a conversation needs them: on the desktop, or through their own command."""

from __future__ import annotations

import html
import json
import logging
import os
from contextlib import suppress
from pathlib import Path

from patchbay.errors import PatchbayError
from patchbay.process.child import run_child
from patchbay.process.platform import OWN_NOTICES_ARE_MARKUP
from patchbay.process.platform.daemon import NOTICE_COMMAND
from patchbay.process.platform.programs import shell_argv
from patchbay.process.secrets import Redactor
from patchbay.runs.host import Host
from patchbay.service.inbox import inbox
from patchbay.service.report import what_it_needs
from patchbay.settings.model import Settings

_SECONDS = 10


def tell_the_user(host: Host, settings: Settings, root: Path, conversation: str) -> None:
    entries = inbox(host, [root]) if settings.notify else []
    if not (entry := next((one for one in entries if one["conversation"] == conversation and one["needs"]), None)):
        return
    entry["title"] = Redactor(os.environ, *settings.tables_of_secrets())(entry["title"])
    if isinstance(settings.notify, bool):
        _on_the_desktop(f"Patchbay, in {root.name}: {what_it_needs(entry)}", entry["title"])
        return
    try:
        said = f"{json.dumps(entry)}\n".encode()
        done = run_child(shell_argv(settings.notify), cwd=root, env=os.environ, stdin=said, timeout=_SECONDS)
        cause = f"It ended with status {done.status}. {done.stderr[-300:]}".strip() if done.status else None
    except PatchbayError as error:
        cause = str(error)
    if cause and (record := host.store.get(entry["run"])):
        record.warn(Redactor(os.environ)(f"The command in `notify` failed. {cause}"))
        host.publish(record)


def _on_the_desktop(title: str, text: str) -> None:
    import asyncio

    logging.getLogger("desktop_notifier").setLevel(logging.CRITICAL)
    with suppress(Exception):  # There is no desktop, and each system says that in its own way.
        if NOTICE_COMMAND:
            run_child([*NOTICE_COMMAND, title, text], cwd=os.sep, env=os.environ, timeout=_SECONDS)
        else:
            from desktop_notifier import DesktopNotifier

            text = html.escape(text, quote=False) if OWN_NOTICES_ARE_MARKUP else text
            asyncio.run(asyncio.wait_for(DesktopNotifier("Patchbay", app_icon=None).send(title, text), _SECONDS))
