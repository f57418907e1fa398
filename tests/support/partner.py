"""A backend whose turns are functions, and a user who talks to it through the service."""

import time
from dataclasses import replace

from patchbay import Backend, LiveAgent, TurnOutcome
from patchbay.backends import registry
from patchbay.backends.interface import Readiness
from patchbay.records import FileState
from patchbay.runs.request import Request
from support.desk import Desk


class Partner:
    """`acts` are its coming turns: words, a dict of files to change, an outcome, or a function of (turn, files)."""

    def __init__(self, name, **traits):
        self.acts, self.turns, self.heard, self.agents = [], [], [], []
        partner = self

        class Agent(LiveAgent):
            outlives_run, is_closed, is_prepared = True, False, False

            def prepare(self):
                self.workplace.files.folder()
                self.is_prepared = True

            def take_turn(self, turn, emit):
                partner.turns.append(turn)
                partner.heard.append(turn.prompt if turn.resume == str(id(self)) else turn.prompt_with_history)
                return replace(partner.act(turn, self.workplace.files), resume=str(id(self)))

            def close(self):
                self.is_closed = True

        def open_agent(_, workplace):
            self.agents.append(Agent(workplace))
            return self.agents[-1]

        ready = {"open": open_agent, "readiness": lambda _: Readiness(True, auth="api_key"), "needs_folder": False}
        registry.register_agent(name)(type(name, (Backend,), ready | traits))

    def act(self, turn, files):
        act = self.acts.pop(0) if self.acts else "Done."
        act = act(turn, files) if callable(act) else act
        for path, value in act.items() if isinstance(act, dict) else ():
            data = files.read(path).data.decode().replace(*value) if isinstance(value, tuple) else value
            files.write(path, FileState(data.encode()))
        return act if isinstance(act, TurnOutcome) else TurnOutcome(act if isinstance(act, str) else "Changed.")


class Talker(Desk):
    """Each prompt but the first goes to the last conversation."""

    def __init__(self, root, **settings):
        super().__init__(root, **{"backend": "partner", "review": "preview", **settings})

    def start(self, prompt="Go on.", kind="edit", **request):
        last = "last" if self.service.conversations([self.root], 1) else None
        return self.service.start(Request(self.root, prompt, kind, **{"conversation": last, **request}))

    def say(self, *arguments, **request):
        return self.start(*arguments, **request).result()

    def asked(self, *arguments, **request):
        """A run that has come to a question."""
        run = self.start(*arguments, is_attended=True, **request).wait_until_idle()
        assert run.record.question, run.record.error
        return run


def until(condition):
    deadline = time.monotonic() + 30
    while not (found := condition()):
        assert time.monotonic() < deadline
        time.sleep(0.01)
    return found
