"""A real server, from WEIR_BIN or the workspace's debug build, and a proxy that can lose its answers."""

import contextlib
import http.client
import json
import os
import subprocess
import sys
import threading
import time
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path

import pytest

from weir import WeirClient

SOURCE = Path(__file__).parents[1] / "src"
BINARY = os.environ.get("WEIR_BIN") or SOURCE.parents[2] / "target/debug/weir"


def until(check):
    deadline = time.monotonic() + 60
    while not (found := check()):
        assert time.monotonic() < deadline, "it never happened"
        time.sleep(0.02)
    return found


def agent_of(*steps, **more):
    return {"name": "Test", "steps": [{"id": f"s{place}", **step} for place, step in enumerate(steps)], **more}


ECHO = agent_of({"type": "set", "value": "{{ input }}"})


class Server:
    def __init__(self, data):
        self.data, self.address = data, "127.0.0.1:0"
        self.start()

    def start(self):
        command = [BINARY, "serve", "--data", self.data, "--listen", self.address, "--namespace", "sdk"]
        self.process = subprocess.Popen(command, env={**os.environ, "WEIR_LOG": "error"})
        connection = until(self._connection)
        self.url, self.key, self.nats_url = connection["url"], connection["api_key"], connection["nats_url"]
        self.address = self.url.removeprefix("http://")

    def _connection(self):
        assert self.process.poll() is None, "the server ended"
        with contextlib.suppress(FileNotFoundError):
            connection = json.loads((self.data / "connection.json").read_text())
            return connection["pid"] == self.process.pid and connection

    def kill(self):
        self.process.kill()
        self.process.wait()


class Proxy(ThreadingHTTPServer):
    """Serves weir under /weir. Each of `faults` spoils one request.

    It is `lose` for the answer, a status to answer with, or a function to call before a stream is cut off unread.
    """

    def __init__(self, server):
        super().__init__(("127.0.0.1", 0), Forward)
        self.target, self.faults, self.keys, self.traces, self.paths = server.address, [], [], [], []
        self.url = f"http://127.0.0.1:{self.server_port}/weir/"


class Forward(BaseHTTPRequestHandler):
    def do_POST(self):
        body = self.rfile.read(int(self.headers.get("Content-Length", 0)))
        self.server.keys.append(self.headers["Idempotency-Key"])
        self.server.paths.append(self.path)
        self.server.traces.append(self.headers["traceparent"])
        fault = self.server.faults.pop(0) if self.server.faults else None
        if isinstance(fault, int):
            return self.answer(fault, [("Retry-After", "1")], b"<h1>Not now</h1>")
        assert self.path.startswith("/weir/")
        with contextlib.closing(http.client.HTTPConnection(self.server.target)) as upstream:
            upstream.request(self.command, self.path.removeprefix("/weir"), body, dict(self.headers))
            response = upstream.getresponse()
            if callable(fault):
                fault()
                return self.answer(response.status, response.getheaders(), b"")
            if self.headers["Accept"] == "text/event-stream":
                headers = [header for header in response.getheaders() if header[0] != "transfer-encoding"]
                return self.answer(response.status, headers, response.readline() + response.readline())
            content = response.read()
        if fault != "lose":
            self.answer(response.status, response.getheaders(), content)

    do_GET = do_POST

    def answer(self, status, headers, content):
        self.send_response_only(status)
        for header in headers:
            self.send_header(*header)
        self.end_headers()
        self.wfile.write(content)


@pytest.fixture(autouse=True)
def clean_environment(monkeypatch):
    for name in ("WEIR_URL", "WEIR_API_KEY", "WEIR_TENANT", "WEIR_DATA", "WEIR_NATS_PUBLIC"):
        monkeypatch.delenv(name, raising=False)


@pytest.fixture(scope="session")
def server(tmp_path_factory):
    server = Server(tmp_path_factory.mktemp("data"))
    yield server
    server.process.terminate()
    server.process.wait()


@pytest.fixture
def weir(server, request):
    with WeirClient(server.url, server.key, tenant=request.function.__name__[:60]) as client:
        yield client


@pytest.fixture
def proxy(server):
    with Proxy(server) as proxy:
        threading.Thread(target=proxy.serve_forever, args=(0.02,), daemon=True).start()
        yield proxy
        proxy.shutdown()


@pytest.fixture
def program(tmp_path):
    """Turns source text into the command that runs it with this SDK."""

    def command(text):
        file = tmp_path / "program.py"
        file.write_text(f"import sys; sys.path.insert(0, {str(SOURCE)!r})\n{text}")
        return [sys.executable, str(file)]

    return command
