"""A workspace with a policy, and a gate with the built-in tools in it."""

import os
import stat
import threading
from contextlib import contextmanager
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

from toolsluice import Gate
from toolsluice.builtin import coding_tools

UNASKED = "[sandbox]\nunasked = true"


def rule(decision, **keys):
    return f'[[rules]]\ndecision = "{decision}"\n' + "".join(f"{k} = {v!r}\n" for k, v in keys.items())


class Project:
    def __init__(self, folder):
        self.folder, self.outside = folder / "project", folder / "outside"
        self.folder.mkdir(exist_ok=True)
        self.outside.mkdir(exist_ok=True)
        self.policy = self.folder / "toolsluice.toml"
        self.store = f"sqlite:///{folder / 'store.db'}"
        self.gate = None

    def __truediv__(self, name):
        return self.folder / name

    def put(self, files):
        for name, content in files.items():
            (self / name).parent.mkdir(parents=True, exist_ok=True)
            (self / name).write_bytes(content if isinstance(content, bytes) else content.encode())

    def open(self, *parts, **options):
        self.close()
        if parts:
            self.policy.write_text("\n".join(parts))
        self.gate = Gate(coding_tools(), self.policy, self.store, **options)
        self.session = self.gate.session(id="work")

    def close(self):
        if self.gate:
            self.gate.close()

    def call(self, tool, **arguments):
        return self.session.call(tool, arguments)

    def bash(self, command, **more):
        return self.call("Bash", command=command, **more)

    def request(self, result):
        assert result.status == "pending", result
        return self.gate.approvals.get(result.approval_id)

    def approve(self, result):
        self.gate.approvals.approve(self.request(result).id, by="lin")
        return self.session.resume(result.approval_id)

    def undo(self, result):
        return self.gate.undo(result.trace_id, by="lin")[0]

    def tree(self):
        return tree(self.folder)


def tree(root):
    """Every name, mode, link and byte."""
    found = {}
    for path in root.rglob("*"):
        content = os.readlink(path) if path.is_symlink() else path.is_file() and path.read_bytes()
        found[str(path.relative_to(root))] = (stat.filemode(path.lstat().st_mode), content)
    return found


@contextmanager
def site(pages, tls=None):
    """A loopback server. A page is its body, or a status and headers. Gives its port and requests."""
    asked = []

    class Handler(BaseHTTPRequestHandler):
        def do_GET(self):
            asked.append(self.path)
            page = pages.get(self.path, (404, {}))
            (status, headers), body = ((200, {}), page) if isinstance(page, bytes) else (page, b"")
            self.send_response(status)
            for name, value in {"Content-Length": len(body), **headers}.items():
                self.send_header(name, value)
            self.end_headers()
            self.wfile.write(body)

        def log_message(self, *_):
            pass

    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        if tls:
            server.socket = tls.wrap_socket(server.socket, server_side=True)
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        try:
            yield server.server_port, asked
        finally:
            server.shutdown()
