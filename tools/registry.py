"""As much of Confluent's schema registry as its Python client and firn ask for."""

from __future__ import annotations

import json
import re
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from typing import Any
from urllib.parse import unquote, urlsplit


class Registry:
    def __init__(self) -> None:
        self.schemas: list[dict[str, Any]] = []
        self.subjects: dict[str, list[int]] = {}
        self.is_down = False
        registry = self

        class Handler(BaseHTTPRequestHandler):
            def do_GET(self) -> None:
                size = int(self.headers.get("Content-Length", 0))
                body = json.loads(self.rfile.read(size)) if size else None
                status, reply = registry.answer(urlsplit(self.path).path, body)
                text = json.dumps(reply).encode()
                self.send_response(status)
                self.send_header("Content-Length", str(len(text)))
                self.end_headers()
                self.wfile.write(text)

            def do_POST(self) -> None:
                self.do_GET()

            def log_message(self, *_: object) -> None:
                pass

        self.server = ThreadingHTTPServer(("127.0.0.1", 0), Handler)
        self.url = f"http://127.0.0.1:{self.server.server_port}"
        threading.Thread(target=self.server.serve_forever, daemon=True).start()

    def close(self) -> None:
        self.server.shutdown()
        self.server.server_close()

    def answer(self, path: str, body: dict[str, Any] | None) -> tuple[int, dict[str, Any]]:
        if self.is_down:
            return 503, {"error_code": 50301, "message": "down"}
        if found := re.fullmatch(r"/schemas/ids/(\d+)", path):
            if 0 < int(found[1]) <= len(self.schemas):
                return 200, self.schemas[int(found[1]) - 1]
            return 404, {"error_code": 40403, "message": "Schema not found"}
        found = re.fullmatch(r"/subjects/([^/]+)(/versions)?(?:/(\w+))?", path)
        if not found:
            return 404, {"error_code": 404, "message": "HTTP 404 Not Found"}
        subject = unquote(found[1])
        versions = self.subjects.setdefault(subject, [])
        if body is not None:
            if body not in self.schemas:
                self.schemas.append(body)
            if (number := self.schemas.index(body) + 1) not in versions:
                versions.append(number)
            version = versions.index(number) + 1
        else:
            version = len(versions) if found[3] == "latest" else int(found[3])
        if not 0 < version <= len(versions):
            return 404, {"error_code": 40401, "message": "Subject not found"}
        number = versions[version - 1]
        return 200, self.schemas[number - 1] | {
            "subject": subject,
            "version": version,
            "id": number,
        }
