"""A server on the official Python SDK, with OAuth, a resource, a prompt and a tool that asks.

Its arguments are a port, and `new` to refuse the greeting of the older revisions.
Each access token lasts a second, so a client must refresh. Deleting `granted` revokes the login.
"""

import secrets
import sys
import time
from pathlib import Path
from typing import Annotated, Literal

import uvicorn
from mcp.server.auth.provider import (
    AccessToken,
    AuthorizationCode,
    RefreshToken,
    construct_redirect_uri,
)
from mcp.server.auth.settings import AuthSettings, ClientRegistrationOptions
from mcp.server.mcpserver import Context, Elicit, MCPServer, Resolve
from mcp.shared.auth import OAuthToken
from pydantic import BaseModel, Field
from starlette.responses import JSONResponse

PORT, REVISION = int(sys.argv[1]), sys.argv[2]
BASE = f"http://127.0.0.1:{PORT}"
GRANTED = Path("granted")


class Issuer:
    def __init__(self):
        self.clients, self.codes, self.access, self.refresh = {}, {}, {}, {}

    async def get_client(self, client_id):
        return self.clients.get(client_id)

    async def register_client(self, client):
        self.clients[client.client_id] = client

    async def authorize(self, client, params):
        assert params.resource == f"{BASE}/mcp", params.resource
        code = secrets.token_hex()
        fields = params.model_dump(exclude={"state", "scopes"})
        self.codes[code] = AuthorizationCode(
            code=code, scopes=[], expires_at=time.time() + 60, client_id=client.client_id, **fields
        )
        return construct_redirect_uri(str(params.redirect_uri), code=code, state=params.state)

    async def load_authorization_code(self, _client, code):
        return self.codes.pop(code, None)

    async def exchange_authorization_code(self, client, _code):
        GRANTED.touch()
        return self.issue(client)

    async def load_refresh_token(self, _client, token):
        return self.refresh.pop(token, None) if GRANTED.exists() else None

    async def exchange_refresh_token(self, client, _token, _scopes):
        Path("refreshed").touch()
        return self.issue(client)

    async def load_access_token(self, token):
        return self.access.get(token) if GRANTED.exists() else None

    def issue(self, client):
        access, refresh = secrets.token_hex(), secrets.token_hex()
        owner = {"client_id": client.client_id, "scopes": [], "resource": f"{BASE}/mcp"}
        self.access[access] = AccessToken(token=access, **owner)
        self.refresh[refresh] = RefreshToken(token=refresh, **owner)
        return OAuthToken(access_token=access, refresh_token=refresh, expires_in=1)


server = MCPServer(
    "official",
    auth_server_provider=Issuer(),
    auth=AuthSettings(
        issuer_url=BASE,
        resource_server_url=f"{BASE}/mcp",
        client_registration_options=ClientRegistrationOptions(enabled=True),
    ),
    log_level="ERROR",
)


class Order(BaseModel):
    count: Annotated[int, Field(le=8)]
    size: Literal["small", "large"]


def ask_for_order() -> Elicit[Order]:
    return Elicit("What will it be?", Order)


@server.tool()
def order(answer: Annotated[Order, Resolve(ask_for_order)], ctx: Context) -> str:
    return f"{answer.count} {answer.size} in {ctx.request_context.protocol_version}"


@server.resource("menu://today")
def menu() -> str:
    return "soup"


@server.prompt()
def review(dish: str, manner: str = "kindly") -> str:
    return f"Review the {dish} {manner}."


app = server.streamable_http_app()


async def only_new(scope, receive, send):
    version = dict(scope.get("headers", [])).get(b"mcp-protocol-version")
    is_signed_in = b"authorization" in dict(scope.get("headers", []))
    if scope.get("path") == "/mcp" and is_signed_in and version != b"2026-07-28":
        error = {"code": -32022, "message": "Unsupported protocol version"}
        refusal = JSONResponse({"jsonrpc": "2.0", "id": 0, "error": error}, status_code=400)
        return await refusal(scope, receive, send)
    return await app(scope, receive, send)


uvicorn.run(only_new if REVISION == "new" else app, port=PORT, log_level="error")
