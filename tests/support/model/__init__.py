"""A scripted model on loopback that speaks the Anthropic, Bedrock, Gemini and OpenAI protocols.

with ModelServer([Reply(calls=[edit("a.py", "1", "2"), SUBMIT])]) as model:
    ...  # Run something with model.env, then look at model.requests.
"""

from support.model.script import SUBMIT, Call, Reply, Request, edit
from support.model.server import ModelServer

__all__ = ["SUBMIT", "Call", "ModelServer", "Reply", "Request", "edit"]
