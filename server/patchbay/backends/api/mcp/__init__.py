"""The tools of MCP servers, for the API backends. Only `connection` and `login` load the SDK."""
