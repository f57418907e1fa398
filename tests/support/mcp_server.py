"""A real MCP server. Run as a program, it serves on stdio."""

import os
import subprocess
import threading
import time
from pathlib import Path

import anyio
from mcp import types
from mcp.server.auth.provider import AccessToken, AuthorizationCode, construct_redirect_uri
from mcp.server.mcpserver import Image, MCPServer
from mcp.server.mcpserver.exceptions import ToolError
from mcp.shared.auth import OAuthToken

STARTED = time.time()  # In a sandbox, every start may have the same process id.


class SampleServer(MCPServer):
    """`extra` holds more tools by name, each with its schema. They give back their name and arguments."""

    def __init__(self, **options):
        super().__init__("sample", log_level="CRITICAL", **options)
        self.extra, self.waiting, self.was_cancelled = {}, threading.Event(), threading.Event()
        for tool in (add, fail, flood, picture, self.wait):
            self.add_tool(tool)

    async def wait(self) -> str:
        self.waiting.set()
        try:
            await anyio.sleep_forever()
        finally:
            self.was_cancelled.set()

    async def list_tools(self):
        extra = [types.Tool(name=name, input_schema={"type": "object"} | schema) for name, schema in self.extra.items()]
        return [*await super().list_tools(), *extra]

    async def call_tool(self, name, arguments, context=None):
        if name in self.extra:
            return types.CallToolResult(content=[types.TextContent(text=f"{name} got {arguments}")])
        return await super().call_tool(name, arguments, context)


def add(a: int, b: int) -> int:
    """Add two numbers."""
    return a + b


def fail() -> str:
    raise ToolError("No such ticket")


def flood() -> str:
    return "line\n" * 400_000


def picture():
    return Image(data=b"picture", format="png")


class Logins:
    """An authorization server that lets anybody in."""

    def __init__(self):
        self.clients, self.codes, self.tokens = {}, {}, {}

    async def get_client(self, name):
        return self.clients.get(name)

    async def register_client(self, client):
        self.clients[client.client_id] = client

    async def authorize(self, client, asked):
        kept = asked.model_dump(include={"code_challenge", "redirect_uri", "redirect_uri_provided_explicitly"})
        self.codes["c"] = AuthorizationCode(code="c", scopes=[], expires_at=2e10, client_id=client.client_id, **kept)
        return construct_redirect_uri(str(asked.redirect_uri), code="c", state=asked.state)

    async def load_authorization_code(self, _, code):
        return self.codes.get(code)

    async def exchange_authorization_code(self, client, _):
        self.tokens["t"] = AccessToken(token="t", client_id=client.client_id, scopes=[])
        return OAuthToken(access_token="t")

    async def load_access_token(self, token):
        return self.tokens.get(token)


def surroundings() -> dict:
    """It also starts a process that would stay behind."""
    stray = subprocess.Popen(["sleep", "600"], start_new_session=True, stdin=subprocess.DEVNULL)
    Path("written-by-server").touch()
    return {"env": dict(os.environ), "files": os.listdir(), "started": STARTED, "pids": [os.getpid(), stray.pid]}


def die() -> str:
    os.write(2, f"Out of luck with {os.environ.get('TICKET_TOKEN')}\n".encode())
    os._exit(1)


if __name__ == "__main__":
    print("A banner that is no JSON", flush=True)
    server = SampleServer()
    server.add_tool(surroundings)
    server.add_tool(die)
    server.run()
