"""The tools of MCP servers. Only `session` and `transports` import the SDK."""
