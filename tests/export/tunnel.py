"""An HTTP and SOCKS proxy on loopback that leads to one loopback port, whatever is asked of it."""

import select
import socket
import struct
import threading
from contextlib import contextmanager, suppress
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

_SOCKS5 = b"\5"


@contextmanager
def serving(handler):
    with ThreadingHTTPServer(("127.0.0.1", 0), handler) as server:
        threading.Thread(target=server.serve_forever, args=[0.02], daemon=True).start()
        try:
            yield f"127.0.0.1:{server.server_port}"
        finally:
            server.shutdown()


@contextmanager
def tunnel_to(port):
    """Yields its address, and the list of each CONNECT's target and Proxy-Authorization."""
    seen = []

    class Handler(BaseHTTPRequestHandler):
        def handle(self):
            if self.rfile.peek(1)[:1] != _SOCKS5:
                return super().handle()
            self.rfile.read(self.rfile.read(2)[1])  # the ways to log in
            self.wfile.write(_SOCKS5 + b"\0")
            host, asked_port = struct.unpack("!4x4sH", self.rfile.read(10))
            seen.append((f"{socket.inet_ntoa(host)}:{asked_port}", None))
            self.wfile.write(_SOCKS5 + b"\0\0\1" + bytes(6))
            self.pass_on()

        def do_CONNECT(self):
            seen.append((self.path, self.headers["Proxy-Authorization"]))
            self.send_response_only(200)
            self.end_headers()
            self.pass_on()

        def pass_on(self):
            with socket.create_connection(("127.0.0.1", port)) as far, suppress(OSError):
                _relay(self.connection, far)

    with serving(Handler) as address:
        yield address, seen


def _relay(near, far):
    while True:
        for end in select.select([near, far], [], [])[0]:
            if not (data := end.recv(65536)):
                return
            (far if end is near else near).sendall(data)
