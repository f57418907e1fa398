"""The tools of MCP servers, for the API backends. Only `connection` loads the SDK."""
