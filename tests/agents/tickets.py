"""An MCP server over stdio."""

from mcp.server.mcpserver import MCPServer

server = MCPServer("tickets")


@server.tool()
def close_ticket(number: int) -> str:
    """Close a ticket."""
    return f"Closed {number}."


if __name__ == "__main__":
    server.run()
