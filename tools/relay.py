"""A relay on loopback that can delay or refuse a request, or lose its reply."""

from __future__ import annotations

import contextlib
import re
import socket
import socketserver
import threading
from collections.abc import Callable
from typing import Self

REQUEST = re.compile(rb"[A-Z]+ /\S* HTTP/1\.1\r\n")
# The server acts on the request, but the connection ends before its reply.
LOSE = b""


def reply(status: int, code: str) -> bytes:
    """An error in S3's form."""
    body = f"<Error><Code>{code}</Code><Message>from the relay</Message></Error>"
    head = f"HTTP/1.1 {status} {code}\r\nConnection: close\r\nContent-Length: {len(body)}"
    return f"{head}\r\n\r\n{body}".encode()


class Link:
    """One connection."""

    def __init__(self, client: socket.socket, server: socket.socket) -> None:
        self.client, self.server = client, server
        self.loses = False
        for each in (client, server):
            each.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)

    def requests(self, meddle: Callable[[bytes], bytes | None]) -> None:
        while data := self.client.recv(1 << 18):
            if REQUEST.match(data):
                instead = meddle(data)
                self.loses = instead == LOSE
                if instead:
                    self.client.sendall(instead)
                    while self.client.recv(1 << 18):  # Else a reset could overtake the reply.
                        pass
                    return
            self.server.sendall(data)

    def replies(self) -> None:
        with contextlib.suppress(OSError):
            while data := self.server.recv(1 << 18):
                if self.loses and data != b"HTTP/1.1 100 Continue\r\n\r\n":
                    break
                self.client.sendall(data)
        with contextlib.suppress(OSError):
            self.client.shutdown(socket.SHUT_RDWR)


class Relay:
    """`meddle` sees the start of each request, and returns None, LOSE or a reply of its own."""

    def __init__(self, url: str, meddle: Callable[[bytes], bytes | None]) -> None:
        host, port = url.removeprefix("http://").split(":")

        class Handler(socketserver.BaseRequestHandler):
            def handle(self) -> None:
                with (
                    contextlib.suppress(OSError),
                    socket.create_connection((host, int(port))) as upstream,
                ):
                    link = Link(self.request, upstream)
                    replies = threading.Thread(target=link.replies, daemon=True)
                    replies.start()
                    with contextlib.suppress(OSError):
                        link.requests(meddle)
                    # A server drops the work of a client that leaves.
                    replies.join(0.2)
                    upstream.shutdown(socket.SHUT_RDWR)

        class Server(socketserver.ThreadingTCPServer):
            daemon_threads = True
            request_queue_size = 256

        self.server = Server(("127.0.0.1", 0), Handler)
        self.url = f"http://127.0.0.1:{self.server.server_address[1]}"

    def __enter__(self) -> Self:
        threading.Thread(target=self.server.serve_forever, args=(0.05,)).start()
        return self

    def __exit__(self, *_: object) -> None:
        self.server.shutdown()
        self.server.server_close()
