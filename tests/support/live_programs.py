"""Talking to a live program straight from its backend, in one copy."""

import base64
import threading
from contextlib import contextmanager

from patchbay import CodingAgentFactory
from patchbay.backends.interface import AttachedImage, Workplace
from patchbay.settings.model import Settings
from patchbay.workspace.copy import Copy
from support.talk import ScriptedUser, Talk

PIXEL = "iVBORw0KGgoAAAANSUhEUgAAAAEAAAABCAYAAAAfFcSJAAAADUlEQVR42mNk+M9QDwADhgGAWjR9awAAAABJRU5ErkJggg=="
IMAGE = AttachedImage("dot.png", "image/png", base64.b64decode(PIXEL))


class SteeringUser(ScriptedUser):
    """This one can steer from any thread while a turn is under way."""

    def __init__(self):
        super().__init__()
        self.has_taken_steering, self._wake = threading.Event(), None

    def steer(self, text):
        self.steering.append(text)
        self._wake()

    def take_steering(self):
        if taken := super().take_steering():
            self.has_taken_steering.set()
        return taken

    @contextmanager
    def on_steering(self, callback):
        self._wake = callback
        yield


@contextmanager
def talking_to(name, options, project, sandbox="auto", **workplace):
    backend = CodingAgentFactory.create(CodingAgentFactory.build_config(name, agent_specific=options)).backend
    with Copy(project.root, Settings(sandbox=sandbox)) as copy:
        agent = backend.open(Workplace(copy, **workplace))
        talk = Talk(agent)
        talk.user = SteeringUser()
        try:
            yield talk
        finally:
            agent.close()


def changed(talk):
    return [change.path for change in talk.agent.workplace.files.changes()]


def last(talk, kind):
    return [event for event in talk.events if isinstance(event, kind)][-1]
