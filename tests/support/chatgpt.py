"""A made-up ChatGPT login, and the loopback endpoint that `codex app-server` reads quota from."""

import base64
import json
import threading
import time
from datetime import UTC, datetime
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer


def log_in(codex_home, account="account-1", user="user-1"):
    claims = {
        "sub": user,
        "exp": int(time.time()) + 10**6,
        "https://api.openai.com/auth": {"chatgpt_account_id": account, "chatgpt_plan_type": "plus"},
    }
    parts = (json.dumps(part).encode() for part in ({"alg": "none"}, claims, "dummy"))
    token = b".".join(base64.urlsafe_b64encode(part).rstrip(b"=") for part in parts).decode()
    tokens = {"id_token": token, "access_token": token, "refresh_token": "dummy"}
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
