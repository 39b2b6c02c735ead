"""Hooks, an MCP server and a custom agent, through the Python Copilot SDK.

Usage: parts.py BINGO. It prints what the hooks are told.
"""

import asyncio
import importlib
import os
import sys
from pathlib import Path
from typing import Any

# The linters run without the SDK.
copilot: Any = importlib.import_module("copilot")
scripted: Any = importlib.import_module("scripted_model")

MOCK = str(Path(__file__).parent.parent / "mcp/mock.py")
REPLIES = [
    {"tools": [{"name": "mcp__m__echo", "input": {}}]},
    {"tools": [{"name": "bash", "input": {"command": "touch denied"}}]},
    {"tools": [{"name": "agent", "input": {"name": "writer", "prompt": "Write."}}]},
    {"tools": [{"name": "write", "input": {"path": "asked.txt", "content": "x"}}]},
    {"text": "Done."},
]


def before(event: Any, _: Any) -> Any:
    if event["toolName"] == "write":
        return {"modifiedArgs": {**event["toolArgs"], "path": "made.txt"}}
    return {"permissionDecision": "deny" if event["toolName"] == "bash" else "allow"}


def after(event: Any, _: Any) -> None:
    print(event["toolName"], event["toolResult"]["resultType"])


async def run(bingo: str, url: str) -> None:
    connection = copilot.RuntimeConnection.for_stdio(path=bingo)
    client = copilot.CopilotClient(connection=connection, env=dict(os.environ))
    await client.start()
    try:
        session = await client.create_session(
            model="test",
            provider={"type": "openai", "base_url": f"{url}/v1", "api_key": "x"},
            hooks={"on_pre_tool_use": before, "on_post_tool_use": after},
            mcp_servers={"m": {"command": "python3", "args": [MOCK, "plain"], "tools": ["*"]}},
            custom_agents=[{"name": "writer", "prompt": "You write.", "tools": ["write"]}],
            on_permission_request=copilot.PermissionHandler.approve_all,
        )
        await session.send_and_wait("Go.", timeout=60)
    finally:
        await client.stop()


with scripted.ScriptedModel(REPLIES) as model:
    asyncio.run(run(sys.argv[1], model.url))
