"""What the agent may reach: secrets, folders, hosts and MCP servers."""
