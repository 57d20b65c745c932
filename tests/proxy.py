"""Proxies that lose firn's replies, or hold up its requests to its storage."""

import http.client
import re
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

from tools.relay import Relay, reply


class Proxy:
    """Forwards each request, and answers 503 where `loses(method, path, body)` is true."""

    def __init__(self, server, loses):
        upstream = server.url.removeprefix("http://")

        class Handler(BaseHTTPRequestHandler):
            def forward(self):
                body = self.rfile.read(int(self.headers.get("Content-Length", 0)))
                connection = http.client.HTTPConnection(upstream)
                # With firn's own host, so that clients are sent straight to it for files.
                connection.request(
                    self.command, self.path, body, dict(self.headers) | {"Host": upstream}
                )
                reply = connection.getresponse()
                status, data = reply.status, reply.read()
                connection.close()
                if loses(self.command, self.path, body):
                    status, data = 503, b""
                self.send_response(status)
                self.send_header("Content-Type", "application/json")
                self.send_header("Content-Length", str(len(data)))
                self.end_headers()
                self.wfile.write(data)

            do_GET = do_HEAD = do_POST = do_PUT = do_DELETE = forward

            def log_message(self, *_):
                pass

        self.http = ThreadingHTTPServer(("127.0.0.1", 0), Handler)
        self.url = f"http://127.0.0.1:{self.http.server_port}"

    def __enter__(self):
        threading.Thread(target=self.http.serve_forever).start()
        return self

    def __exit__(self, *_):
        self.http.shutdown()
        self.http.server_close()


class Gate(Relay):
    """Holds a request that contains `marker` until `opened` is set."""

    def __init__(self, url, marker):
        self.reached, self.opened = threading.Event(), threading.Event()
        self.marker = marker
        super().__init__(url, self.hold)

    def hold(self, request):
        if self.marker and self.marker in request:
            self.reached.set()
            self.opened.wait(60)


class StrictStore(Relay):
    """Refuses an x-amz- header that is not signed, as AWS does and MinIO does not."""

    def __init__(self, url, is_strict=True):
        super().__init__(url, self.check if is_strict else lambda _: None)

    def check(self, request):
        head = request.partition(b"\r\n\r\n")[0].lower()
        signed = re.search(rb"signedheaders=([^,]+)", head)
        sent = set(re.findall(rb"\n(x-amz-[^:]+):", head))
        return reply(403, "AccessDenied") if signed and sent - set(signed[1].split(b";")) else None
