"""A loopback proxy in front of the test cluster, which records requests and injects faults."""

import http.client
import json
import socket
import ssl
import struct
import threading
from contextlib import suppress
from dataclasses import dataclass
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer


@dataclass
class Request:
    method: str
    path: str
    body: bytes
    status: int | None = None  # what the real API server answered, if it was asked

    @property
    def is_eviction(self):
        return self.path.partition("?")[0].endswith("/eviction")

    @property
    def is_release(self):
        return self.method == "PATCH" and b'"resettle.io/released":"true"' in self.body

    @property
    def is_watch(self):
        return "watch=" in self.path

    @property
    def uid(self):
        """The pod that an eviction is for."""
        return json.loads(self.body)["deleteOptions"]["preconditions"]["uid"]


@dataclass
class Answer:
    """Answer in the API server's place."""

    status: int
    body: dict | str = "injected"
    retry_after: int | None = None


@dataclass
class Reset:
    """Break the connection, before the API server hears the request or after it has acted."""

    after: bool = False


@dataclass
class CutShort:
    """Pass on the first half of the API server's answer, then close the connection."""


@dataclass
class Stall:
    """Hold the request back, then pass it on even if its sender has left.

    It is dropped if the proxy closes first, since the cluster is then another test's.
    """

    seconds: float


def failure(code, message="injected", cause=None, retry_after=None):
    """An Answer with the body that the API server gives its errors."""
    status = {"kind": "Status", "status": "Failure", "code": code, "message": message}
    details = {"details": {"causes": [{"reason": cause}]}} if cause else {}
    return Answer(code, status | details, retry_after)


# How a watch learns that its resourceVersion has been compacted away.
EXPIRED = Answer(200, json.dumps({"type": "ERROR", "object": failure(410).body}) + "\n")


class Proxy(ThreadingHTTPServer):
    """`fault` is called with each Request, and returns one of the faults above, or None."""

    daemon_threads = True
    request_queue_size = 128

    def __init__(self, cluster):
        super().__init__(("127.0.0.1", 0), _Handler)
        self.fault = lambda request: None
        self.requests = []
        self.flowing = threading.Event()  # clear it to hold back what watches deliver
        self.flowing.set()
        self.closed = threading.Event()
        self.streams = set()
        self.upstream_port = cluster.port
        self.trust = ssl.create_default_context(cafile=cluster.authority)
        self._identity = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
        self._identity.load_cert_chain(cluster.authority, cluster.home / "apiserver.key")
        token = cluster.token_of("resettle-applier")
        self.kubeconfig = cluster.write_kubeconfig("proxied", token, self.server_port)

    def __enter__(self):
        threading.Thread(target=self.serve_forever, args=[0.02], daemon=True).start()
        return self

    def __exit__(self, *_):
        self.closed.set()
        self.shutdown()
        self.server_close()
        self.flowing.set()
        self.break_watches()

    def get_request(self):
        plain, address = self.socket.accept()
        plain.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        secure = self._identity.wrap_socket(plain, server_side=True, do_handshake_on_connect=False)
        return secure, address

    def handle_error(self, request, client_address):
        """Clients are killed here on purpose, so broken connections are no news."""

    def break_watches(self):
        for stream in list(self.streams):
            with suppress(OSError):
                socket.socket.shutdown(stream, socket.SHUT_RDWR)

    @property
    def evictions(self):
        """The eviction requests that the API server accepted."""
        return [r for r in self.requests if r.is_eviction and r.status == 201]


class _Handler(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"

    def setup(self):
        super().setup()
        self.upstream = http.client.HTTPSConnection(
            "127.0.0.1", self.server.upstream_port, context=self.server.trust
        )

    def finish(self):
        self.upstream.close()
        super().finish()

    def log_message(self, *_):
        pass

    def relay(self):
        body = self.rfile.read(int(self.headers.get("Content-Length", 0)))
        request = Request(self.command, self.path, body)
        self.server.requests.append(request)
        fault = self.server.fault(request)
        if isinstance(fault, Answer):
            return self._answer(fault)
        if fault == Reset():
            return self._reset()
        if isinstance(fault, Stall) and self.server.closed.wait(fault.seconds):
            return self._reset()
        self.upstream.request(self.command, self.path, body or None, dict(self.headers))
        response = self.upstream.getresponse()
        request.status = response.status
        if isinstance(fault, Reset):
            return self._reset()
        if request.is_watch and response.status == 200:
            return self._stream(response)
        kept = ("Content-Type", "Content-Encoding", "Retry-After")
        headers = {name: response.headers[name] for name in kept if name in response.headers}
        return self._send(response.status, headers, response.read(), fault == CutShort())

    do_GET = do_POST = do_PUT = do_PATCH = do_DELETE = relay

    def _answer(self, answer):
        body = answer.body if isinstance(answer.body, str) else json.dumps(answer.body)
        headers = {} if answer.retry_after is None else {"Retry-After": answer.retry_after}
        if not isinstance(answer.body, str):
            headers["Content-Type"] = "application/json"
        self._send(answer.status, headers, body.encode())

    def _send(self, status, headers, body, is_cut=False):
        self.send_response(status)
        for name, value in (headers | {"Content-Length": len(body)}).items():
            self.send_header(name, value)
        self.end_headers()
        self.wfile.write(body[: len(body) // 2] if is_cut else body)
        self.close_connection |= is_cut

    def _reset(self):
        self.connection.setsockopt(socket.SOL_SOCKET, socket.SO_LINGER, struct.pack("ii", 1, 0))
        self.close_connection = True

    def _stream(self, response):
        self.send_response(200)
        self.send_header("Transfer-Encoding", "chunked")
        for name in ("Content-Type", "Content-Encoding"):
            if name in response.headers:
                self.send_header(name, response.headers[name])
        self.end_headers()
        ends = {self.connection, self.upstream.sock}
        self.server.streams |= ends
        try:
            while chunk := response.read1(65536):
                self.server.flowing.wait()
                self.wfile.write(b"%x\r\n%s\r\n" % (len(chunk), chunk))
            self.server.flowing.wait()
            self.wfile.write(b"0\r\n\r\n")
        finally:
            self.server.streams -= ends
