"""One turn with a tool and a sub-agent, through the Python Copilot SDK, which checks each event.

Usage: turn.py BINGO. It prints each durable event's type, and the answer.
"""

import asyncio
import importlib
import os
import sys
from typing import Any

# The linters run without the SDK.
copilot: Any = importlib.import_module("copilot")
scripted: Any = importlib.import_module("scripted_model")

REPLIES = [
    {"reasoning": "hmm", "tools": [{"name": "look_up", "input": {}}]},
    {"tools": [{"name": "agent", "input": {"prompt": "Make the file."}}]},
    {"tools": [{"name": "bash", "input": {"command": "touch made.txt"}}]},
    {"text": "Made.", "chunks": 2},
    {"text": "All done.", "chunks": 2},
]
EPHEMERAL = {
    "assistant.intent",
    "assistant.message_delta",
    "assistant.reasoning_delta",
    "assistant.streaming_delta",
    "assistant.usage",
    "session.idle",
    "session.usage_info",
}


async def run(bingo: str, url: str) -> None:
    connection = copilot.RuntimeConnection.for_stdio(path=bingo)
    client = copilot.CopilotClient(connection=connection, env=dict(os.environ))
    live: list[Any] = []
    tool = copilot.Tool(
        name="look_up",
        description="Looks it up",
        handler=lambda _: copilot.ToolResult(text_result_for_llm="found"),
    )
    await client.start()
    try:
        session = await client.create_session(
            model="test",
            provider={"type": "openai", "base_url": f"{url}/v1", "api_key": "x"},
            streaming=True,
            tools=[tool],
            on_permission_request=copilot.PermissionHandler.approve_all,
            on_event=live.append,
        )
        answer = await session.send_and_wait("Go.", timeout=60)
        history = await session.get_events()
        assert [it.id for it in history] == [it.id for it in live if not it.ephemeral]
        # An event that the SDK cannot parse never reaches the handler.
        assert {it.type.value for it in live if it.ephemeral} == EPHEMERAL
        assert [it.session_id for it in await client.list_sessions()] == [session.session_id]
        for event in history:
            print(("  " if event.agent_id else "") + event.type.value)
        print(answer.data.content)
    finally:
        await client.stop()


with scripted.ScriptedModel(REPLIES) as model:
    asyncio.run(run(sys.argv[1], model.url))
