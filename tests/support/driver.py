"""A bare stdio MCP client, for either protocol era: drives any server as a black box."""

import contextlib
import itertools
import json
import queue
import subprocess
import threading
import time

LEGACY, MODERN = "2025-11-25", "2026-07-28"
TASKS = "io.modelcontextprotocol/tasks"


class Driver:
    """`roots=None` declares no roots capability. `stderr` is a file, or None to discard it."""

    def __init__(self, command, *, cwd, env, roots=None, era=LEGACY, tasks=False, stderr=None):
        started = time.perf_counter()
        self.process = subprocess.Popen(
            command,
            cwd=cwd,
            env=env,
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            stderr=stderr or subprocess.DEVNULL,
            start_new_session=True,
        )
        self.notifications, self.junk, self.roots = [], [], roots
        self._era, self._ids, self._replies = era, itertools.count(1), {}
        self._writing = threading.Lock()
        self._capabilities = {} if roots is None else {"roots": {}}
        if tasks:
            self._capabilities["extensions"] = {TASKS: {}}
        threading.Thread(target=self._read, daemon=True).start()
        if era == LEGACY:
            hello = {
                "protocolVersion": era,
                "capabilities": self._capabilities,
                "clientInfo": {"name": "driver", "version": "0"},
            }
            self.greeting = self.request("initialize", hello)["result"]
            self.send({"method": "notifications/initialized"})
        else:
            self.greeting = self.request("server/discover", {})["result"]
        self.tools = self.request("tools/list", {})["result"]["tools"]
        self.startup_seconds = time.perf_counter() - started

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self.close()

    def close(self):
        with contextlib.suppress(OSError):
            self.process.stdin.close()
        try:
            self.process.wait(10)
        except subprocess.TimeoutExpired:
            self.process.kill()

    def call(self, tool, **arguments):
        """The tool's envelope; a JSON-RPC error comes back under "rpc_error"."""
        reply = self.call_raw(tool, arguments)
        if "error" in reply:
            return {"ok": False, "rpc_error": reply["error"]}
        result = reply["result"]
        return result.get("structuredContent") or json.loads(result["content"][0]["text"])

    def call_raw(self, tool, arguments, **more):
        """The JSON-RPC reply, after answering a request for roots as a host would."""
        params = {"name": tool, "arguments": arguments, **more}
        reply = self.request("tools/call", params)
        if reply.get("result", {}).get("resultType") == "input_required":
            answers = dict.fromkeys(reply["result"]["inputRequests"], self._roots_result())
            reply = self.request("tools/call", params | {"inputResponses": answers})
        return reply

    def request(self, method, params, timeout=120):
        return self.reply_to(self.begin(method, params), timeout)

    def begin(self, method, params):
        """Send a request without waiting; returns its id."""
        request_id = next(self._ids)
        self._replies[request_id] = queue.Queue()
        if self._era == MODERN:
            envelope = {
                "io.modelcontextprotocol/protocolVersion": MODERN,
                "io.modelcontextprotocol/clientCapabilities": self._capabilities,
            }
            params = params | {"_meta": params.get("_meta", {}) | envelope}
        self.send({"id": request_id, "method": method, "params": params})
        return request_id

    def reply_to(self, request_id, timeout=120):
        reply = self._replies[request_id].get(timeout=timeout)
        del self._replies[request_id]
        if reply is None:
            raise ConnectionError("the server closed its stdout")
        return reply

    def send(self, message):
        self.send_bytes(json.dumps({"jsonrpc": "2.0", **message}).encode() + b"\n")

    def send_bytes(self, data):
        with self._writing:
            self.process.stdin.write(data)
            self.process.stdin.flush()

    def _roots_result(self):
        return {"roots": [{"uri": root.as_uri()} for root in self.roots]}

    def _read(self):
        with self.process.stdout as lines:
            for line in lines:
                try:
                    message = json.loads(line)
                except ValueError:
                    self.junk.append(line)
                    continue
                if message.get("method") == "roots/list":
                    with contextlib.suppress(OSError, ValueError):
                        self.send({"id": message["id"], "result": self._roots_result()})
                elif "method" not in message and message.get("id") in self._replies:
                    self._replies[message["id"]].put(message)
                else:
                    self.notifications.append(message)
        for waiting in list(self._replies.values()):
            waiting.put(None)
