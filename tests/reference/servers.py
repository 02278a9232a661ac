"""Servers on loopback that stand in for object stores."""

import contextlib
import http.client
import http.server
import json
import socket
import subprocess
import threading
import time
import urllib.parse
from pathlib import Path

KEY, SECRET = "dummy-key", "dummy-secret"


def free_ports(count):
    with contextlib.ExitStack() as stack:
        sockets = [
            stack.enter_context(socket.create_server(("127.0.0.1", 0))) for _ in range(count)
        ]
        return [one.getsockname()[1] for one in sockets]


@contextlib.contextmanager
def seaweedfs(folder):
    """Yields the port of an S3 server."""
    identity = {
        "name": "test",
        "credentials": [{"accessKey": KEY, "secretKey": SECRET}],
        "actions": ["Admin"],
    }
    (folder / "s3.json").write_text(json.dumps({"identities": [identity]}))
    names = [
        f"{part}.port{end}" for part in ("s3", "master", "volume", "filer") for end in ("", ".grpc")
    ]
    ports = free_ports(len(names))
    flags = [f"-{name}={port}" for name, port in zip(names, ports, strict=True)]
    flags += [
        "-ip=127.0.0.1",
        "-ip.bind=127.0.0.1",
        "-s3",
        "-s3.config=s3.json",
        "-s3.port.iceberg=0",
        "-dir=.",
    ]
    flags += [
        "-master.telemetry=false",
        "-master.volumeSizeLimitMB=64",
        "-volume.max=100",
        "-master.electionTimeout=1s",
    ]
    with (folder / "log").open("w") as log:
        server = subprocess.Popen(["weed", "server", *flags], cwd=folder, stdout=log, stderr=log)
    try:
        for _ in range(600):
            assert server.poll() is None, (folder / "log").read_text()
            with contextlib.suppress(OSError), socket.create_connection(("127.0.0.1", ports[0])):
                break
            time.sleep(0.1)
        yield ports[0]
    finally:
        server.kill()
        server.wait()


class Handler(http.server.BaseHTTPRequestHandler):
    """Notes each request in `server.requests`, gives it to `answer`, and counts the bytes `server.sent`.

    `server.fault` is asked about each, with its number, method and path. It gives None, a status
    to refuse it with, or what happens to the reply: it is "lost", "cut" in the middle, or "stalls" there.
    """

    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True

    def handle_any(self):
        with self.server.lock:
            fault = self.server.fault(len(self.server.requests), self.command, self.path)
            self.server.requests.append((self.command, self.path))
        length = int(self.headers.get("Content-Length", 0))
        self.body = self.rfile.read(length)
        self.close_connection = fault is not None or len(self.body) < length
        if len(self.body) < length:
            return
        status, headers, body = (fault, {}, b"") if isinstance(fault, int) else self.answer()
        if fault == "lost":
            return
        with self.server.lock:
            self.server.sent += len(body)
        self.send_response(status)
        for name, value in ({"Content-Length": len(body)} | headers).items():
            self.send_header(name, str(value))
        if isinstance(fault, int):
            self.send_header("Connection", "close")
        self.end_headers()
        if fault and status < 300:
            body = body[: len(body) // 2]
        self.wfile.write(b"" if self.command == "HEAD" else body)
        if fault == "stalls":
            self.rfile.read()

    do_GET = do_HEAD = do_PUT = do_POST = do_DELETE = handle_any

    def handle(self):
        with contextlib.suppress(ConnectionError):
            super().handle()

    def log_message(self, *_):
        pass


class Proxy(Handler):
    """Passes requests on to `server.port`, and notes the last one's `server.authorization`."""

    def answer(self):
        self.server.authorization = self.headers.get("Authorization")
        with contextlib.closing(
            http.client.HTTPConnection("127.0.0.1", self.server.port)
        ) as upstream:
            upstream.request(self.command, self.path, self.body or None, dict(self.headers))
            reply = upstream.getresponse()
            headers = {
                name: value for name, value in reply.getheaders() if name != "Transfer-Encoding"
            }
            return reply.status, headers, reply.read()


class Files(Handler):
    """Serves `server.root`: as it is, and as the Hub serves a dataset that needs a token."""

    def answer(self):
        path = urllib.parse.unquote(urllib.parse.urlsplit(self.path).path)
        if "/datasets/" in path and self.headers.get("Authorization") != "Bearer dummy-token":
            return 401, {}, b""
        if path.startswith("/api/datasets/org/name/tree/main"):
            files = [
                file
                for file in (self.server.root / path.partition("/main")[2].lstrip("/")).rglob("*")
                if file.is_file()
            ]
            names = [str(file.relative_to(self.server.root)) for file in files]
            entries = [
                {"type": "file", "path": name, "oid": name, "size": file.stat().st_size}
                for name, file in zip(names, files, strict=True)
            ]
            return 200, {}, json.dumps(entries).encode()
        file = Path(
            self.server.root, path.removeprefix("/datasets/org/name/resolve/main").lstrip("/")
        )
        if not file.is_file():
            return 404, {}, b""
        body, headers = (
            file.read_bytes(),
            {"ETag": '"1"', "Last-Modified": "Thu, 01 Jan 2026 00:00:00 GMT"},
        )
        if self.server.has_ranges and (wanted := self.headers.get("Range")):
            first, last = wanted.removeprefix("bytes=").split("-")
            first, last = int(first), int(last or len(body) - 1)
            return (
                206,
                headers | {"Content-Range": f"bytes {first}-{last}/{len(body)}"},
                body[first : last + 1],
            )
        return 200, headers, body


def no_fault(*_):
    return None


@contextlib.contextmanager
def serving(handler, **settings):
    server = http.server.ThreadingHTTPServer(("127.0.0.1", 0), handler)
    vars(server).update(settings, requests=[], sent=0, url=f"http://127.0.0.1:{server.server_port}")
    server.lock, server.fault = threading.Lock(), no_fault
    threading.Thread(target=server.serve_forever, daemon=True).start()
    try:
        yield server
    finally:
        server.shutdown()
        server.server_close()
