"""A loopback proxy before moto that records requests, and misbehaves as real stores do."""

import re
import threading
from dataclasses import dataclass
from http.client import HTTPConnection
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from urllib.parse import unquote, urlsplit


@dataclass
class Request:
    method: str
    target: str
    headers: dict  # By lower-case name.
    body: bytes

    @property
    def kind(self):
        if "list-type=2" in self.target:
            return "LIST"
        return "CREATE" if "if-none-match" in self.headers else self.method

    @property
    def path(self):
        return unquote(urlsplit(self.target).path)

    @property
    def access_key(self):
        found = re.search("Credential=([^/]+)", self.headers.get("authorization", ""))
        return found and found[1]


def refusal(status, code, message="refused"):
    body = f"<Error><Code>{code}</Code><Message>{message}</Message></Error>"
    return status, {"content-type": "application/xml"}, body.encode()


class Proxy:
    """`rule(request)` gives (status, headers, body), or None to hang up without a reply."""

    def __init__(self, upstream):
        self._upstream = urlsplit(upstream).netloc
        self.requests, self.rule = [], self.forward
        proxy = self

        class Handler(BaseHTTPRequestHandler):
            protocol_version = "HTTP/1.1"
            disable_nagle_algorithm = True

            def relay(self):
                headers = {name.lower(): value for name, value in self.headers.items()}
                body = self.rfile.read(int(headers.get("content-length", 0)))
                proxy.requests.append(request := Request(self.command, self.path, headers, body))
                if (reply := proxy.rule(request)) is None:
                    self.close_connection = True
                    return
                status, headers, body = reply
                self.send_response_only(status)
                for name, value in {"content-length": len(body), **headers}.items():
                    self.send_header(name, value)
                self.end_headers()
                self.wfile.write(b"" if self.command == "HEAD" else body)

            do_GET = do_HEAD = do_PUT = do_POST = do_DELETE = relay

        self._server = ThreadingHTTPServer(("127.0.0.1", 0), Handler)
        self.endpoint = f"http://127.0.0.1:{self._server.server_port}"
        threading.Thread(target=self._server.serve_forever, args=[0.01], daemon=True).start()

    def forward(self, request):
        connection = HTTPConnection(self._upstream)
        try:
            headers = {name: value for name, value in request.headers.items() if name != "expect"}
            connection.request(request.method, request.target, request.body, headers)
            reply = connection.getresponse()
            headers = {name.lower(): value for name, value in reply.getheaders()}
            for name in ("connection", "transfer-encoding"):
                headers.pop(name, None)
            return reply.status, headers, reply.read()
        finally:
            connection.close()

    def misbehave(self, matches, reply, times=float("inf")):
        """Answers that many matching requests by `reply`. Returns the list that gains them."""
        struck = []

        def rule(request):
            if len(struck) >= times or not matches(request):
                return self.forward(request)
            struck.append(request)
            return reply(request)

        self.rule = rule
        return struck

    def behave(self):
        self.rule = self.forward

    def kinds_during(self, action):
        self.requests.clear()
        action()
        return sorted(request.kind for request in self.requests)

    def close(self):
        self._server.shutdown()
        self._server.server_close()
