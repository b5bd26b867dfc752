"""What the replay and the relay share: plain HTTP on loopback, where the bot expects an API."""

import json
import tempfile
import threading
from contextlib import contextmanager, suppress
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path


@contextmanager
def api_server(answer):
    """Yields a kubeconfig. `answer(method, url, body)` gives a status and the reply's chunks."""

    class Handler(BaseHTTPRequestHandler):
        protocol_version = "HTTP/1.1"
        disable_nagle_algorithm = True

        def handle(self):
            with suppress(ConnectionError):  # A bot that stops leaves its watches open.
                super().handle()

        def reply(self):
            body = self.rfile.read(int(self.headers.get("Content-Length", 0)))
            status, chunks = answer(self.command, self.path, body)
            self.send_response(status)
            self.send_header("Content-Type", "application/json")
            self.send_header("Transfer-Encoding", "chunked")
            self.end_headers()
            for chunk in filter(None, chunks):
                self.wfile.write(b"%x\r\n%b\r\n" % (len(chunk), chunk))
            self.wfile.write(b"0\r\n\r\n")

        do_GET = do_POST = do_PUT = do_PATCH = do_DELETE = reply  # noqa: N815

        def log_message(self, *_):
            pass

    class Server(ThreadingHTTPServer):
        request_queue_size = 64  # Every kind connects at once.

    with Server(("127.0.0.1", 0), Handler) as server, tempfile.TemporaryDirectory() as folder:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        kubeconfig = Path(folder, "kubeconfig")
        kubeconfig.write_text(_kubeconfig(f"http://127.0.0.1:{server.server_port}"))
        try:
            yield kubeconfig
        finally:
            server.shutdown()


def _kubeconfig(url):
    config = {
        "clusters": [{"name": "loopback", "cluster": {"server": url}}],
        "users": [{"name": "loopback", "user": {"token": "unused"}}],
        "contexts": [{"name": "loopback", "context": {"cluster": "loopback", "user": "loopback"}}],
        "current-context": "loopback",
    }
    return json.dumps(config)
