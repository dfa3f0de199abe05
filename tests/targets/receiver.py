"""A webhook receiver on loopback."""

import base64
from contextlib import suppress
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from threading import Event, Thread
from types import SimpleNamespace

from tests.support.ports import LOOPBACK

SECRET = "whsec_" + base64.b64encode(b"only-for-the-tests-of-webhooks").decode()


class Receiver(ThreadingHTTPServer):
    """It gives `answers` in turn, then 200s. Each is a status, a status and headers, or a function of the stream."""

    def __init__(self, tls=None):
        super().__init__((LOOPBACK, 0), _Handler)
        if tls:
            self.socket = tls.wrap_socket(self.socket, server_side=True)
        self.url = f"http://{LOOPBACK}:{self.server_port}"
        self.requests, self.answers, self.closing = [], [], Event()

    def __enter__(self):
        Thread(target=self.serve_forever, args=[0.01], daemon=True).start()
        return self

    def __exit__(self, *exc_info):
        self.closing.set()
        self.shutdown()
        self.server_close()


class _Handler(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"

    def do_POST(self):
        body = self.rfile.read(int(self.headers.get("Content-Length", 0)))
        request = SimpleNamespace(path=self.path, headers=dict(self.headers), body=body, peer=self.client_address)
        self.server.requests.append(request)
        answer = self.server.answers.pop(0) if self.server.answers else 200
        if callable(answer):
            self.close_connection = True
            with suppress(OSError):
                answer(self.wfile)
            return
        status, headers = answer if isinstance(answer, tuple) else (answer, {})
        self.send_response(status)
        for name, value in {"Content-Length": "0", **headers}.items():
            self.send_header(name, value)
        self.end_headers()

    def do_GET(self):
        self.do_POST()

    def log_message(self, *args):
        pass
