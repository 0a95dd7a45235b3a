"""Servers and proxies on loopback, for the tests of `nucert certify --url`."""

import http.client
import json
import threading
from contextlib import contextmanager
from dataclasses import dataclass, field
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer


@dataclass
class Raw:
    """A reply that is not plain JSON with status 200. With no status the connection is cut."""

    status: int | None
    body: bytes = b""
    headers: dict = field(default_factory=dict)


@dataclass
class Served:
    url: str
    requests: list = field(default_factory=list)  # The body of each, or None for a GET.
    keys: set = field(default_factory=set)
    most_open: int = 0


def api_of(body):
    return "chat" if "messages" in body else "completions"


def path_of(body):
    if body is None:
        return "/v1/models"
    return "/v1/chat/completions" if "messages" in body else "/v1/completions"


@contextmanager
def serving(answer, tls=None, apis=("completions", "chat")):
    """Serve answer(body), which gets None for /v1/models and returns JSON or a Raw."""
    lock, open_now = threading.Lock(), set()

    class Handler(BaseHTTPRequestHandler):
        def reply(self, body):
            with lock:
                served.requests.append(json.loads(json.dumps(body)))
                served.keys.add(self.headers["Authorization"])
                open_now.add(self)
                served.most_open = max(served.most_open, len(open_now))
            known = self.path == path_of(body) and (body is None or api_of(body) in apis)
            result = answer(body) if known else Raw(404, b"Not Found")
            if not isinstance(result, Raw):
                result = Raw(200, json.dumps(result).encode())
            with lock:
                open_now.remove(self)
            if result.status is None:
                return
            self.send_response(result.status)
            for name, value in {"Content-Length": len(result.body), **result.headers}.items():
                self.send_header(name, value)
            self.end_headers()
            self.wfile.write(result.body)

        def do_GET(self):
            self.reply(None)

        def do_POST(self):
            self.reply(json.loads(self.rfile.read(int(self.headers["Content-Length"]))))

        def log_message(self, *_):
            pass

    class Server(ThreadingHTTPServer):
        request_queue_size = 64

        def handle_error(self, *_):
            """A client that gives up on a reply is what some tests are about."""

    with Server(("127.0.0.1", 0), Handler) as server:
        if tls:
            server.socket = tls.wrap_socket(server.socket, server_side=True)
        served = Served(f"{'https' if tls else 'http'}://127.0.0.1:{server.server_port}/v1")
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        try:
            yield served
        finally:
            server.shutdown()


def forward_to(port):
    def answer(body):
        connection = http.client.HTTPConnection("127.0.0.1", port, timeout=120)
        try:
            if body is None:
                connection.request("GET", "/v1/models")
            else:
                connection.request("POST", path_of(body), json.dumps(body))
            reply = connection.getresponse()
            text = reply.read()
            is_json = reply.status == 200 and not text.startswith(b"data:")
            return json.loads(text) if is_json else Raw(reply.status, text)
        finally:
            connection.close()

    return answer


def rewriting(answer, edit):
    """Pass on each completion as edit(body) leaves it."""

    def rewritten(body):
        if body is not None:
            edit(body)
        return answer(body)

    return rewritten


def error(status, message, **headers):
    return Raw(status, json.dumps({"error": {"message": message}}).encode(), headers)
