"""A conversation with one live agent, held as a run would hold it, and a user who follows a script."""

from patchbay.backends.interface import Remembered, Turn, User, Warned
from patchbay.tools.commands import Ruling


class ScriptedUser(User):
    """`answers` are given in order. One for a permission is True or False; a function is called for its answer."""

    def __init__(self):
        self.answers, self.asked, self.steering = [], [], []

    def permit(self, request, withdrawn=None):
        return Ruling("allow") if self._answer(request) else Ruling("deny", "the user said no")

    def ask(self, question, options=(), withdrawn=None, several=False):
        return self._answer((question, list(options)))

    def take_steering(self):
        taken, self.steering = self.steering, []
        return taken

    def return_steering(self, messages):
        self.steering[:0] = messages

    def _answer(self, question):
        self.asked.append(question)
        answer = self.answers.pop(0) if self.answers else None
        return answer() if callable(answer) else answer


class Talk:
    def __init__(self, agent):
        self.agent, self.user, self.events = agent, ScriptedUser(), []
        self.resume = self.turn = None

    def say(self, prompt, **fields):
        self.turn = Turn(prompt, **{"resume": self.resume, "user": self.user, **fields})
        return self.agent.take_turn(self.turn, self._note)

    def cancel(self):
        """As the user's answer, it ends the turn in the middle of a tool call."""
        self.turn.cancel.stop()
        self.turn.cancel.check()

    def texts(self, kind):
        return [event.text for event in self.events if isinstance(event, kind)]

    @property
    def warnings(self):
        return self.texts(Warned)

    def _note(self, event):
        self.events.append(event)
        if isinstance(event, Remembered):
            self.resume = event.resume
