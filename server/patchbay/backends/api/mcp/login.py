"""Logins to MCP servers, by OAuth. Only the user's own command opens a browser; a run uses and renews the tokens."""

from __future__ import annotations

import asyncio
import os

from mcp.client.oauth import FileOAuthStore, OAuthApp, OAuthError, UserAuth, authorize_in_browser

from patchbay.backends.api.transport import async_client
from patchbay.errors import PatchbayError
from patchbay.settings.folders import state_folder


def login_at(url: str, in_browser: bool = False) -> UserAuth:
    app = OAuthApp(
        "Patchbay",
        store=FileOAuthStore(state_folder() / "logins", encryption_key=None),
        authorization_handler=authorize_in_browser if in_browser else None,
        http_client_factory=lambda: async_client(url, {}, os.environ),
    )
    return app.auth(url, user_id="local")


def set_login(url: str, is_wanted: bool) -> None:
    login = login_at(url, in_browser=True)
    try:
        asyncio.run(login.authorize() if is_wanted else login.delete_tokens())
    except OAuthError as error:
        advice = "If that server has no login, give it a token in `headers`."
        raise PatchbayError(f"The login failed: {str(error).rstrip('.')}. {advice}") from None
