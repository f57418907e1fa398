"""A scripted model that first refuses, in the service's own words, what the real service would refuse.

model.replies = StrictService([Reply(...)], window=8000)
"""

import base64
import json
import re
from dataclasses import dataclass, field, replace

from support.model.script import Reply

PNG = base64.b64decode("iVBORw0KGgoAAAANSUhEUgAAAAEAAAABCAAAAAA6fptVAAAACklEQVR4nGNgAAAAAgABSK+kcQAAAABJRU5ErkJggg==")
_THOUGHT = re.compile(r"(?:thought-|rs_)(\d+)")
_WORDS = {
    "length": {
        "anthropic": "prompt is too long: 9001 tokens > 9000 maximum",
        "gemini": "The input token count (9001) exceeds the maximum number of tokens allowed (9000).",
        "chat": "This model's maximum context length is 9000 tokens. However, your messages resulted in 9001 tokens.",
        "responses": "Your input exceeds the context window of this model. Please adjust your input and try again.",
    },
    "image": {
        "anthropic": "Could not process image",
        "gemini": "Request contains an invalid argument.",
        "chat": "You uploaded an unsupported image.",
        "responses": "The image data you provided does not represent a valid image.",
    },
    "signature": {
        "anthropic": "messages.1.content.0: Invalid `signature` in `thinking` block",
        "gemini": "Corrupted thought signature.",
        "chat": "reasoning_content is not supported for this model",
        "responses": "The encrypted content for item rs_1 could not be verified.",
    },
    "schema": {
        "anthropic": "tools.{index}.custom.input_schema: JSON schema is invalid.",
        "gemini": "GenerateContentRequest.tools[0].function_declarations[{index}].parameters: missing field.",
        "chat": "Invalid schema for function '{name}'.",
        "responses": "Invalid 'tools[{index}].parameters': the schema is not supported.",
    },
}


@dataclass
class Sent:
    """A request in terms that belong to no one API."""

    api: str
    model: str
    frame: object  # The instructions and the tools.
    tools: dict  # Each name, with its schema.
    parts: list = field(default_factory=list)  # Pairs of "user", "model", "call", "result" or "image", and a value.

    def all(self, kind):
        return [value for each, value in self.parts if each == kind]

    @property
    def words(self):
        return "\n".join(self.all("user"))

    @property
    def results(self):
        return [text for _, text in self.all("result")]


class StrictService:
    """`replies` is a list or a function of a `Sent`. Each reply gets signed reasoning, and true counts of tokens."""

    def __init__(self, replies=(), window=10**6, dislikes=()):
        """`dislikes` are texts for which it refuses the schema of a tool."""
        self.replies, self.window, self.dislikes = replies if callable(replies) else list(replies), window, dislikes
        self.accepted, self.refusals, self.signed = [], [], {}

    def __call__(self, request):
        sent = _read(request)
        tokens = len(request.body) // 4
        if refusal := next(self._objections(sent, request.body, tokens), None):
            self.refusals.append(refusal)
            return Reply(status=400, error=refusal)
        self.accepted.append(sent)
        self.signed[request.number] = _scope(sent)
        reply = self.replies(sent) if callable(self.replies) else self.replies.pop(0) if self.replies else Reply()
        return replace(reply, thinking=f"thought-{request.number}", input_tokens=tokens)

    def _objections(self, sent, body, tokens):
        if tokens > self.window:
            yield _WORDS["length"][sent.api]
        if any(not data.startswith(PNG[:8]) for data in sent.all("image")):
            yield _WORDS["image"][sent.api]
        if any(self.signed.get(int(number)) != _scope(sent) for number in _THOUGHT.findall(body)):
            yield _WORDS["signature"][sent.api]
        for index, (name, schema) in enumerate(sent.tools.items()):
            if not _is_acceptable(name, schema) or any(text in json.dumps(schema) for text in self.dislikes):
                yield _WORDS["schema"][sent.api].format(index=index, name=name)
        if len(sent.tools) > 128:
            yield "Invalid 'tools': array too long. Expected an array with maximum length 128."
        yield from _faults_of_order(sent.parts)


def _scope(sent):
    return sent.model, sent.frame if sent.api == "anthropic" else None


def _faults_of_order(parts):
    awaited = []
    for kind, value in parts:
        if kind == "call":
            awaited.append(value)
        elif kind == "result" and value[0] in awaited:
            awaited.remove(value[0])
        elif kind == "result" or awaited:
            yield "Each tool call must be followed at once by its result, and each result must follow its call."
        elif kind == "fault":
            yield value
        elif not value:
            yield "Content must be non-empty."
    if awaited or parts[-1][0] == "model":
        yield "The conversation must end with a user message."


def _is_acceptable(name, schema):
    def is_plain(part):
        if not isinstance(part, dict):
            return not isinstance(part, list) or all(map(is_plain, part))
        is_whole = part.get("type") != "array" or "items" in part
        defines_required = set(part.get("required", ())) <= set(part.get("properties", ()))
        return is_whole and defines_required and "$ref" not in part and all(map(is_plain, part.values()))

    is_object = schema.get("type") == "object" and not {"anyOf", "oneOf", "allOf", "enum", "not"} & set(schema)
    return re.fullmatch(r"[A-Za-z_][A-Za-z0-9_-]{0,63}", name) and is_object and is_plain(schema)


def _read(request):
    body = request.json
    if "contents" in body:
        declared = [each for tool in body.get("tools", ()) for each in tool["functionDeclarations"] or [{}]]
        api, tools, parts = "gemini", declared, _gemini_parts(body["contents"])
    elif "input" in body:
        api, tools, parts = "responses", body.get("tools", ()), _responses_parts(body["input"])
    elif "system" in body:
        api, tools, parts = "anthropic", body.get("tools", ()), _anthropic_parts(body["messages"])
    else:
        api, tools, parts = "chat", [each["function"] for each in body.get("tools", ())], _chat_parts(body["messages"])
    schemas = {each["name"]: next(value for value in each.values() if isinstance(value, dict)) for each in tools}
    faults = [("fault", "Tool names must be unique.")] if len(schemas) < len(tools) else []
    return Sent(api, body.get("model", request.path), (body.get("system"), tools), schemas, [*faults, *parts])


def _image(encoded):
    return "image", base64.urlsafe_b64decode(encoded.rpartition(",")[2])


def _side(role):
    return "user" if role == "user" else "model"


def _anthropic_parts(messages):
    if [_side(each["role"]) for each in messages] != (["user", "model"] * len(messages))[: len(messages)]:
        yield "fault", "Roles must alternate, starting with the user."
    for message in messages:
        for block in message["content"] or [{"type": "text", "text": ""}]:
            if block["type"] == "text":
                yield _side(message["role"]), block["text"].strip()
            elif block["type"] == "tool_use":
                yield "call", block["id"]
            elif block["type"] == "tool_result":
                yield "result", (block["tool_use_id"], block["content"])
            elif block["type"] == "image":
                yield _image(block["source"]["data"])


def _gemini_parts(contents):
    for content in contents:
        if len({"functionResponse" in part for part in content["parts"]}) != 1:
            yield "fault", "A message must have parts, and function responses must have one to themselves."
        calls = [part for part in content["parts"] if "functionCall" in part]
        if calls and "thoughtSignature" not in calls[0]:
            yield "fault", "Function call is missing a thought_signature in functionCall parts."
        for part in content["parts"]:
            if "functionCall" in part:
                yield "call", part["functionCall"]["name"]
            elif response := part.get("functionResponse"):
                yield "result", (response["name"], *response["response"].values())
            elif "inlineData" in part:
                yield _image(part["inlineData"]["data"])
            elif not part.get("thought"):
                yield _side(content["role"]), part["text"]


def _openai_parts(message):
    content = message["content"]
    for part in [{"text": content}] if isinstance(content, str) else content:
        url = part.get("image_url")
        yield _image(url["url"] if isinstance(url, dict) else url) if url else (_side(message["role"]), part["text"])


def _chat_parts(messages):
    for message in messages[1:]:
        if message["role"] == "tool":
            yield "result", (message["tool_call_id"], message["content"])
        elif message["content"] or "tool_calls" not in message:
            yield from _openai_parts(message)
        yield from (("call", call["id"]) for call in message.get("tool_calls", ()))


def _responses_parts(items):
    reasoned = {item["id"].split("_")[1] for item in items if item.get("type") == "reasoning"}
    for item in items:
        if "id" in item and item["id"].split("_")[1] not in reasoned:
            yield "fault", f"Item '{item['id']}' was provided without its required 'reasoning' item."
        if item.get("type") == "function_call":
            yield "call", item["call_id"]
        elif item.get("type") == "function_call_output":
            yield "result", (item["call_id"], item["output"])
        elif "role" in item:
            yield from _openai_parts(item)
