"""An MCP server that only lists one tool. One that is written with the `mcp` package takes seconds to start."""

import json
import sys

RESULTS = {
    "initialize": {
        "protocolVersion": "2025-06-18",
        "capabilities": {"tools": {}},
        "serverInfo": {"name": "notes", "version": "1"},
    },
    "tools/list": {"tools": [{"name": "keep", "description": "Keep it.", "inputSchema": {"type": "object"}}]},
}

if __name__ == "__main__":
    for request in map(json.loads, sys.stdin):
        if "id" in request:
            result = RESULTS.get(request["method"])
            answer = (
                {"result": result} if result else {"error": {"code": -32601, "message": "No such method."}}
            )
            print(json.dumps({"jsonrpc": "2.0", "id": request["id"], **answer}), flush=True)
