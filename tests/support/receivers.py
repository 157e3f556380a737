"""A webhook receiver and an SMTP server on loopback."""

import email
import email.policy
import json
import threading
from contextlib import contextmanager
from http.server import BaseHTTPRequestHandler, HTTPServer

from aiosmtpd.controller import Controller

from tests.support.sshd import free_port

SECRET = "t0ken-f0r-tests"


@contextmanager
def webhook():
    """Has `url` and `messages`. Set `status`, or `limit` in bytes, to make it refuse."""

    class Handler(BaseHTTPRequestHandler):
        def do_POST(self):
            body = self.rfile.read(int(self.headers["Content-Length"]))
            status = 413 if len(body) > server.limit else server.status
            if status == 200:
                server.messages.append(json.loads(body))
            self.send_response(status)
            self.end_headers()
            self.wfile.write(self.path.encode())

        def log_message(self, *_):
            pass

    with HTTPServer(("127.0.0.1", 0), Handler) as server:
        server.status, server.limit, server.messages = 200, 1 << 20, []
        server.url = f"json://127.0.0.1:{server.server_port}/hook/{SECRET}"
        threading.Thread(target=server.serve_forever, args=[0.02], daemon=True).start()
        try:
            yield server
        finally:
            server.shutdown()


class _Mailbox:
    def __init__(self, port):
        self.url = f"mailto://127.0.0.1:{port}?from=fleetcuda@example.com&to=ops@example.com"
        self.messages = []

    async def handle_DATA(self, _server, _session, envelope):  # noqa: N802
        self.messages.append(email.message_from_bytes(envelope.content, policy=email.policy.default))
        return "250 OK"


@contextmanager
def mailbox():
    """Has `url` and `messages`."""
    box = _Mailbox(port := free_port())
    controller = Controller(box, hostname="127.0.0.1", port=port, server_hostname="example.com")
    controller.start()
    try:
        yield box
    finally:
        controller.stop()
