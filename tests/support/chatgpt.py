"""A made-up ChatGPT login, and a loopback endpoint for its quota, policy and tokens."""

import base64
import json
import threading
import time
from datetime import UTC, datetime
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer


def _tokens(account="account-1", user="user-1", plan="plus", seconds=10**6):
    own = {"chatgpt_account_id": account, "chatgpt_plan_type": plan, "chatgpt_user_id": user}
    claims = {"sub": user, "exp": int(time.time()) + seconds, "https://api.openai.com/auth": own}
    parts = (json.dumps(part).encode() for part in ({"alg": "none"}, claims, "dummy"))
    token = b".".join(base64.urlsafe_b64encode(part).rstrip(b"=") for part in parts).decode()
    return {"id_token": token, "access_token": token, "refresh_token": "dummy"}


def log_in(codex_home, account="account-1", user="user-1", **more):
    tokens = _tokens(account, user, **more)
    login = {
        "auth_mode": "chatgpt",
        "tokens": tokens | {"account_id": account},
        "last_refresh": datetime.now(UTC).isoformat(),
    }
    codex_home.mkdir(exist_ok=True)
    (codex_home / "auth.json").write_text(json.dumps(login))


def window(used_percent, seconds):
    return {
        "used_percent": used_percent,
        "limit_window_seconds": seconds,
        "reset_after_seconds": seconds,
        "reset_at": int(time.time()) + seconds,
    }


class _Handler(BaseHTTPRequestHandler):
    def do_GET(self):
        backend, body = self.server, None
        if self.path.endswith("/wham/usage"):
            backend.reads.append(self.headers["chatgpt-account-id"])
            backend.on_read()
            body = backend.usage
        elif self.path.endswith("/config/bundle"):
            fragment = {"id": "1", "name": "company", "contents": backend.requirements}
            body = {"requirements_toml": {"enterprise_managed": [fragment]}}
        self._reply(body)

    def do_POST(self):
        sent, body = self.rfile.read(int(self.headers["content-length"])), None
        if self.path == "/oauth/token":
            self.server.refreshes.append(json.loads(sent)["refresh_token"])
            time.sleep(0.3)
            body = _tokens() | {"refresh_token": "next"}
        self._reply(body)

    def _reply(self, body):
        self.send_response(200 if body else 404)
        self.send_header("content-type", "application/json")
        self.end_headers()
        self.wfile.write(json.dumps(body).encode())

    def log_message(self, *_):
        pass


class Backend(ThreadingHTTPServer):
    """`reads` has the account of each read. With `usage` None, a read fails."""

    block_on_close = False

    def __init__(self):
        super().__init__(("127.0.0.1", 0), _Handler)
        self.reads, self.on_read = [], lambda: None
        self.config = f'chatgpt_base_url = "http://127.0.0.1:{self.server_port}/backend-api"'
        self.requirements, self.refreshes = "", []
        self.refresh_url = f"http://127.0.0.1:{self.server_port}/oauth/token"
        self.report(window(30, 18_000), window(80, 604_800))
        threading.Thread(target=self.serve_forever, args=(0.05,), daemon=True).start()

    def report(self, primary, secondary=None, **more):
        windows = {"primary_window": primary, "secondary_window": secondary}
        limit = {"allowed": True, "limit_reached": False, **windows}
        self.usage = {"plan_type": "plus", "rate_limit": limit, **more}

    def handle_error(self, *_):
        """A codex that was stopped hangs up early."""

    def __exit__(self, *_):
        self.shutdown()
        self.server_close()
