"""Proxies that lose firn's replies, or hold up its requests to its storage."""

import contextlib
import http.client
import socket
import socketserver
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer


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

            do_GET = do_HEAD = do_POST = do_DELETE = forward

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


class Gate:
    """Relays bytes to `url`, but holds a request that contains `marker` until `opened` is set."""

    def __init__(self, url, marker):
        self.reached, self.opened = threading.Event(), threading.Event()
        self.marker = marker
        host, port = url.removeprefix("http://").split(":")
        gate = self

        def relay(source, sink):
            with contextlib.suppress(OSError):
                while data := source.recv(1 << 16):
                    if gate.marker and gate.marker in data:
                        gate.reached.set()
                        gate.opened.wait(60)
                    sink.sendall(data)
                sink.shutdown(socket.SHUT_WR)

        class Handler(socketserver.BaseRequestHandler):
            def handle(self):
                with socket.create_connection((host, port)) as upstream:
                    threading.Thread(
                        target=relay, args=(upstream, self.request), daemon=True
                    ).start()
                    relay(self.request, upstream)

        self.server = socketserver.ThreadingTCPServer(("127.0.0.1", 0), Handler)
        self.server.daemon_threads = True
        self.url = f"http://127.0.0.1:{self.server.server_address[1]}"

    def __enter__(self):
        threading.Thread(target=self.server.serve_forever).start()
        return self

    def __exit__(self, *_):
        self.server.shutdown()
        self.server.server_close()
