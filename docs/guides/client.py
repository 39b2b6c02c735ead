"""Ask a bingo server one thing: client.py URL PROMPT"""

import json
import os
import sys
from uuid import uuid4

from websockets.sync.client import connect

url, prompt = sys.argv[1:]
headers = {"Authorization": f"Bearer {os.environ['BINGO_TOKEN']}"}

with connect(url, additional_headers=headers, max_size=None) as socket:

    def send(method: str, **params: object) -> None:
        socket.send(
            json.dumps({"jsonrpc": "2.0", "id": method, "method": method, "params": params})
        )

    send("initialize", client={"name": "example"}, protocol=1)
    send("session/open", selector={"kind": "create", "spec": {"cwd": "."}})
    for message in map(json.loads, socket):
        match message.get("params", {}).get("event", message):
            case {"error": {"message": error}} | {"outcome": {"message": error}}:
                sys.exit(error)
            case {"id": "session/open", "result": {"session": session}}:
                text = {"kind": "text", "text": prompt}
                send("session/submit", session=session, intent=str(uuid4()), input=text)
            case {"type": "interactionOpened", "interaction": {"id": question}}:
                refusal = {"interaction": question, "answer": {"kind": "deny"}}
                send("session/answer", session=session, intent=str(uuid4()), **refusal)
            case {"type": "itemCompleted", "item": {"body": {"kind": "assistant", "text": reply}}}:
                print(reply)
            case {"type": "lagged", "from": missed}:
                send("session/events", session=session, since=missed - 1)
            case {"type": "turnCompleted", "status": status}:
                sys.exit(status.get("message"))
