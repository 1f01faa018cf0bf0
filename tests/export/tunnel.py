"""A forward proxy on loopback that leads to one loopback port, whatever is asked of it."""

import select
import socket
import threading
from contextlib import contextmanager, suppress
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer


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
        def do_CONNECT(self):
            seen.append((self.path, self.headers["Proxy-Authorization"]))
            self.send_response_only(200)
            self.end_headers()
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
