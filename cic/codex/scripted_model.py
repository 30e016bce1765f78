"""A scripted model endpoint on loopback, so the real `codex` CLI runs with no account.

Only the model is scripted: codex, its sandbox and the commands it runs are real.
The script rides in the prompt, as JSON between the markers that `script()` adds:

    {"sh": "echo 1 > a.txt"}          have codex run a shell command in its sandbox
    {"sh": "...", "args": {...}}      ...with more arguments for codex's shell tool
    {"patch": "*** Begin Patch..."}   have codex edit files with its patch tool
    {"say": "text" | {...}}           give the final answer
    {"http": 429, "body": {...}}      fail the request
    "sleep": 2, "headers": {...}      on any step: wait first; add response headers

After the last step the answer is the smallest value that fits the request's output
schema, with `OVERRIDES` laid over it, or "done" where there is no schema. As the real
API does, it answers 400 to an output schema that is not strict; with `refuses_schemas`, to any.
`requests` keeps every request body: all that would have left the machine.
"""

import contextlib
import json
import re
import threading
import time
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from typing import Any

Json = dict[str, Any]
OVERRIDES: Json = {"summary": "done", "verdict": "pass", "confidence": "high"}
_SCRIPT = re.compile(r"<<stub ([0-9a-f]+) stub>>")


def script(*steps: Json) -> str:
    """Text to put anywhere in a prompt; hex, so that quoting leaves it whole."""
    return f"<<stub {json.dumps(steps).encode().hex()} stub>>"


def _next_step(request: Json) -> Json:
    """The newest script in the conversation, advanced by the commands run since."""
    steps: list[Json] = []
    done = 0
    for item in request["input"]:
        if item.get("role") == "user" and (found := _SCRIPT.findall(json.dumps(item))):
            steps, done = json.loads(bytes.fromhex(found[-1])), 0
        elif item.get("type", "").endswith("_call_output"):
            done += 1
    return steps[done] if done < len(steps) else {}


def _output_schema(request: Json) -> Json | None:
    return ((request.get("text") or {}).get("format") or {}).get("schema")


def _is_strict(node: Any) -> bool:
    """Every object is closed and requires all of its properties."""
    if isinstance(node, list):
        return all(map(_is_strict, node))
    if not isinstance(node, dict):
        return True
    if node.get("type") == "object" and (
        node.get("additionalProperties") is not False
        or set(node.get("required", ())) != set(node.get("properties", ()))
    ):
        return False
    return all(map(_is_strict, node.values()))


def _smallest(schema: Json, root: Json) -> Any:
    if "$ref" in schema:
        return _smallest(root["$defs"][schema["$ref"].rpartition("/")[2]], root)
    if "enum" in schema:
        return schema["enum"][0]
    if "anyOf" in schema:
        return _smallest(schema["anyOf"][0], root)
    kind = schema.get("type")
    kind = kind[0] if isinstance(kind, list) else kind
    if kind == "object":
        fields = schema.get("properties", {})
        return {name: OVERRIDES.get(name, _smallest(sub, root)) for name, sub in fields.items()}
    return {"array": [], "string": "done", "integer": 1, "number": 1, "boolean": False}.get(
        str(kind)
    )


def _tool_call(request: Json, name: str, payload: Json | str) -> Json:
    if not request.get("tools"):  # Newer models reach every tool through a JavaScript one.
        pragma = '// @exec: {"yield_time_ms": 60000}'
        name, payload = "exec", f"{pragma}\ntext(await tools.{name}({json.dumps(payload)}))"
    call = {"name": name, "call_id": f"call_{time.monotonic_ns()}"}
    if isinstance(payload, str):
        return {**call, "type": "custom_tool_call", "input": payload}
    return {**call, "type": "function_call", "arguments": json.dumps(payload)}


def _output_item(request: Json, step: Json) -> Json:
    if "sh" in step:
        arguments = {"cmd": step["sh"], "login": False, "yield_time_ms": 30000}
        return _tool_call(request, "exec_command", arguments | step.get("args", {}))
    if "patch" in step:
        return _tool_call(request, "apply_patch", step["patch"])
    schema = _output_schema(request)
    smallest: Any = _smallest(schema, schema) if schema else "done"
    answer = step.get("say", smallest)
    if schema and isinstance(answer, dict):
        answer = smallest | answer
    text = answer if isinstance(answer, str) else json.dumps(answer)
    content = [{"type": "output_text", "text": text}]
    return {"type": "message", "role": "assistant", "content": content}


class _Handler(BaseHTTPRequestHandler):
    server: ScriptedModel
    protocol_version = "HTTP/1.1"

    def do_POST(self) -> None:
        request = json.loads(self.rfile.read(int(self.headers["content-length"])))
        self.server.requests.append(request)
        step = _next_step(request)
        if not _is_strict(_output_schema(request)):
            step = {"http": 400, "body": {"error": {"code": "invalid_json_schema"}}}
        elif self.server.refuses_schemas and _output_schema(request):
            step = {"http": 400, "body": {"error": {"message": "text.format is not supported"}}}
        time.sleep(step.get("sleep", 0))
        now = int(time.time())
        headers = {
            "x-codex-primary-used-percent": "12.5",
            "x-codex-primary-window-minutes": "300",
            "x-codex-primary-reset-at": str(now + 3600),
            "x-codex-secondary-used-percent": "40",
            "x-codex-secondary-window-minutes": "10080",
            "x-codex-secondary-reset-at": str(now + 86400),
            **step.get("headers", {}),
        }
        if "http" in step:
            self._reply(step["http"], "application/json", json.dumps(step.get("body", {})), headers)
            return
        usage = {"input_tokens": 100, "output_tokens": 10, "total_tokens": 110}
        events = [
            {"type": "response.created", "response": {"id": "r"}},
            {"type": "response.output_item.done", "item": _output_item(request, step)},
            {"type": "response.completed", "response": {"id": "r", "usage": usage}},
        ]
        body = "".join(f"event: {e['type']}\ndata: {json.dumps(e)}\n\n" for e in events)
        self._reply(200, "text/event-stream", body, headers)

    def _reply(self, status: int, kind: str, body: str, headers: dict[str, str]) -> None:
        payload = body.encode()
        with contextlib.suppress(ConnectionError):  # A cancelled codex hangs up early.
            self.send_response(status)
            for name, value in {
                "content-type": kind,
                "content-length": len(payload),
                **headers,
            }.items():
                self.send_header(name, str(value))
            self.end_headers()
            self.wfile.write(payload)

    def log_message(self, format: str, *args: Any) -> None:
        pass


class ScriptedModel(ThreadingHTTPServer):
    request_queue_size = 128
    block_on_close = False

    def __init__(self) -> None:
        super().__init__(("127.0.0.1", 0), _Handler)
        self.requests: list[Json] = []
        self.refuses_schemas = False

    def __enter__(self) -> ScriptedModel:
        threading.Thread(target=self.serve_forever, args=(0.01,), daemon=True).start()
        return self

    def __exit__(self, *exc_info: object) -> None:
        self.shutdown()
        self.server_close()

    @property
    def provider(self) -> Json:
        """Its entry for `model_providers` in a Codex config."""
        return {
            "name": "scripted",
            "base_url": f"http://127.0.0.1:{self.server_port}/v1",
            "wire_api": "responses",
            "request_max_retries": 0,
            "stream_max_retries": 0,
        }

    def handle_error(self, request: Any, client_address: Any) -> None:
        """A cancelled codex hangs up mid-request."""

    def was_sent(self, text: str) -> bool:
        return json.dumps(text)[1:-1] in json.dumps(self.requests)
