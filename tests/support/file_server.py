"""A loopback HTTP server for download tests."""

import hashlib
from contextlib import contextmanager
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from threading import Thread

import pytest


def compute_sha256(content):
    return hashlib.sha256(content).hexdigest()


@contextmanager
def serve_files():
    """Yield a server that sends its `queued_responses`, then its `files`, and logs paths in `requested`."""

    class Handler(BaseHTTPRequestHandler):
        def do_GET(self):
            name = self.path.removeprefix("/")
            server.requested.append(name)
            if server.queued_responses:
                status, headers, body = server.queued_responses.pop(0)
                self.send_response(status)
                for header in headers.items():
                    self.send_header(*header)
                self.end_headers()
                self.wfile.write(body)
                return
            if name not in server.files:
                self.send_error(404)
                return
            self.send_response(200)
            self.end_headers()
            self.wfile.write(server.files[name])

        def log_message(self, *_):
            pass

    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server, pytest.MonkeyPatch.context() as patch:
        patch.setenv("no_proxy", "127.0.0.1")
        server.files, server.requested, server.url = {}, [], f"http://127.0.0.1:{server.server_port}"
        server.queued_responses = []
        Thread(target=server.serve_forever, args=(0.01,)).start()
        try:
            yield server
        finally:
            server.shutdown()
