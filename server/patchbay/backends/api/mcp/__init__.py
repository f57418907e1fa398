"""The tools of MCP servers, for the API backends. Only `connection` and `stdio` load the SDK."""
