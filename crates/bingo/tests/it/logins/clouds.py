"""Sends one request with a vendor's SDK and one with bingo to the same mock, and compares them.

Every credential is made up, and no metadata service is asked. The argument is bingo's path.
"""

import json
import os
import subprocess
import sys
import threading
from datetime import datetime
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path
from unittest import mock

import anthropic
import openai
from botocore.auth import SigV4Auth
from botocore.awsrequest import AWSRequest
from botocore.credentials import Credentials

HOME = Path.cwd()
AWS = Credentials("AKIDMADEUP", "made-up-secret-0123", "made-up-session-0123")
requests = []


class Mock(BaseHTTPRequestHandler):
    def do_POST(self):
        body = self.rfile.read(int(self.headers["content-length"]))
        if self.path == "/token":
            status, answer = 200, {"access_token": "exchanged-0123", "expires_in": 3600}
            answer |= {"token_type": "Bearer", "issued_token_type": "access_token"}
        else:
            requests.append((self.path, {k.lower(): v for k, v in self.headers.items()}, body))
            status, answer = 404, {"error": {"message": "noted"}}
        self.send_response(status)
        self.send_header("content-type", "application/json")
        self.end_headers()
        self.wfile.write(json.dumps(answer).encode())

    def log_message(self, *_):
        pass


server = ThreadingHTTPServer(("127.0.0.1", 0), Mock)
threading.Thread(target=server.serve_forever, daemon=True).start()
URL = f"http://127.0.0.1:{server.server_port}"


def checked_signature(path, headers, body):
    """Has botocore sign the request anew, and gives the signature's scope."""
    scope, names, _ = headers["authorization"].split(", ")
    signed = {name: headers[name] for name in names.removeprefix("SignedHeaders=").split(";")}
    request = AWSRequest("POST", URL + path, signed, body)
    time = datetime.strptime(headers["x-amz-date"] + "+0000", "%Y%m%dT%H%M%SZ%z")
    with mock.patch("botocore.auth.get_current_datetime", return_value=time):
        SigV4Auth(AWS, "bedrock-mantle", "eu-west-1").add_auth(request)
    assert request.headers["Authorization"] == headers["authorization"]
    payload = SigV4Auth(AWS, "", "").payload(AWSRequest("POST", URL, {}, body))
    assert headers.get("x-amz-content-sha256", payload) == payload
    return scope.split("/")[2:]


def essentials(path, headers, body):
    names = ["authorization", "x-api-key", "api-key", "x-amz-security-token"]
    found = {name: headers.get(name) for name in names}
    # bingo names the older version that compatible servers know too.
    fields = json.loads(body)
    found["has_version"] = ("anthropic-version" in headers, "anthropic_version" in fields)
    if headers.get("authorization", "").startswith("AWS4"):
        found["authorization"] = checked_signature(path, headers, body)
    return path, found, [fields.get(name) for name in ["model", "stream"]]


def compare(name, model, env, client):
    os.environ.clear()
    os.environ.update(env, HOME=str(HOME), PATH=str(HOME), AWS_EC2_METADATA_DISABLED="true")
    os.environ["GCE_METADATA_HOST"] = URL.removeprefix("http://")
    requests.clear()
    options = {"model": model.split("/")[1], "stream": True}
    try:
        if isinstance(made := client(), openai.OpenAI):
            made.responses.create(input="go", **options)
        else:
            made.messages.create(messages=[], max_tokens=9, **options)
    except (anthropic.NotFoundError, openai.NotFoundError):
        pass
    arguments = [sys.argv[1], "-p", "-m", model, "go"]
    ran = subprocess.run(arguments, capture_output=True, stdin=subprocess.DEVNULL, check=False)
    assert len(requests) == 2, (name, ran.stderr)
    theirs, ours = (essentials(*request) for request in requests)
    assert theirs == ours, (name, theirs, ours)
    print(f"{name}: the same")


def write(path, text):
    (HOME / path).parent.mkdir(exist_ok=True)
    (HOME / path).write_text(text)
    return str(HOME / path)


keys = {
    "AWS_ACCESS_KEY_ID": AWS.access_key,
    "AWS_SECRET_ACCESS_KEY": AWS.secret_key,
    "AWS_SESSION_TOKEN": AWS.token,
}
write(".aws/credentials", "[work]\n" + "".join(f"{k.lower()} = {v}\n" for k, v in keys.items()))
bedrock = {"AWS_REGION": "eu-west-1", "ANTHROPIC_BEDROCK_MANTLE_BASE_URL": f"{URL}/anthropic"}
for way, more in [
    ("variables", keys),
    ("a profile", {"AWS_PROFILE": "work"}),
    ("an API key", {"AWS_BEARER_TOKEN_BEDROCK": "made-up-bearer-0123"}),
]:
    model = "bedrock/anthropic.claude-opus-5-6"
    compare(f"Bedrock with {way}", model, bedrock | more, anthropic.AnthropicBedrockMantle)

account = {
    "type": "external_account",
    "audience": "//iam.googleapis.com/locations/global/workforcePools/made/providers/up",
    "subject_token_type": "urn:ietf:params:oauth:token-type:jwt",
    "token_url": f"{URL}/token",
    "credential_source": {"file": write("subject", "made-up-subject")},
}
vertex = {
    "GOOGLE_APPLICATION_CREDENTIALS": write("google.json", json.dumps(account)),
    "GOOGLE_CLOUD_PROJECT": "made-up",
    "ANTHROPIC_VERTEX_PROJECT_ID": "made-up",
    "ANTHROPIC_VERTEX_BASE_URL": f"{URL}/v1",
    "CLOUD_ML_REGION": "us-east5",
}
compare("Vertex", "vertex/claude-haiku-4-5@20251001", vertex, anthropic.AnthropicVertex)

Path(write("az", "#!/bin/sh\necho from-az-0123\n")).chmod(0o755)
foundry = {"ANTHROPIC_FOUNDRY_BASE_URL": f"{URL}/anthropic/"}
with_key = foundry | {"ANTHROPIC_FOUNDRY_API_KEY": "made-up-key-0123"}
compare("Foundry with a key", "foundry/claude", with_key, anthropic.AnthropicFoundry)
entra = {"azure_ad_token_provider": lambda: "from-az-0123"}
compare("Foundry with az", "foundry/claude", foundry, lambda: anthropic.AnthropicFoundry(**entra))

azure = {"AZURE_OPENAI_ENDPOINT": URL}
v1 = {"base_url": f"{URL}/openai/v1"}
with_key = azure | {"AZURE_OPENAI_API_KEY": "made-up-key-0123"}
compare(
    "Azure with a key",
    "azure/gpt",
    with_key,
    lambda: openai.OpenAI(api_key="made-up-key-0123", **v1),
)
compare("Azure with az", "azure/gpt", azure, lambda: openai.OpenAI(api_key="from-az-0123", **v1))
