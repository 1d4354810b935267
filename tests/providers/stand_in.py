"""A loopback server in place of a hosted model. It follows a script, and refuses a badly formed request."""

import json
import os
import threading
import traceback
from contextlib import contextmanager
from http.server import BaseHTTPRequestHandler, HTTPServer

import anthropic
import openai
from google import genai

from tests.providers import wire
from tests.providers.conversations import results_in
from tests.tools.export.checker import faults

ROUTES = {
    "/chat/completions": ("openai", "messages"),
    "/responses": ("openai-responses", "input"),
    "/messages": ("anthropic", "messages"),
    ":generateContent": ("gemini", "contents"),
}


class StandIn(HTTPServer):
    """A step of the script is a `Says`, or an HTTP status with a body."""

    def __init__(self, *script):
        super().__init__(("127.0.0.1", 0), _Handler)
        self.url = f"http://127.0.0.1:{self.server_port}"
        self.script = list(script)
        self.requests, self.headers, self.complaints = [], [], []
        self.results = []  # the tool results in the latest request

    def __enter__(self):
        threading.Thread(target=self.serve_forever, args=(0.01,), daemon=True).start()
        return self

    def __exit__(self, *_):
        self.shutdown()
        self.server_close()
        assert not self.complaints, "\n".join(self.complaints)

    def environment(self):
        """For a child process: every SDK points here, and none of the user's keys or settings are left."""
        theirs = ("OPENAI_", "ANTHROPIC_", "GOOGLE_", "GEMINI_")
        kept = {name: value for name, value in os.environ.items() if not name.startswith(theirs)}
        urls = dict.fromkeys(("OPENAI_BASE_URL", "ANTHROPIC_BASE_URL", "GOOGLE_GEMINI_BASE_URL"), self.url)
        keys = dict.fromkeys(("OPENAI_API_KEY", "ANTHROPIC_API_KEY", "GEMINI_API_KEY"), "the-vendors-key")
        return kept | urls | keys

    @contextmanager
    def sdk(self, format):
        """A function that sends a conversation with the vendor's own client."""
        if format == "gemini":
            with genai.Client(api_key="none", vertexai=False, http_options={"base_url": self.url}) as client:
                yield lambda messages: client.models.generate_content(model="m", contents=messages)
        elif format == "anthropic":
            with anthropic.Anthropic(base_url=self.url, api_key="none") as client:
                yield lambda messages: client.messages.create(model="m", max_tokens=9, messages=messages)
        else:
            with openai.OpenAI(base_url=self.url, api_key="none") as client:
                if format == "openai":
                    yield lambda messages: client.chat.completions.create(model="m", messages=messages)
                else:
                    yield lambda messages: client.responses.create(model="m", input=messages)

    def answer(self, path, body):
        [(format, key)] = [route for ending, route in ROUTES.items() if path.endswith(ending)]
        self.requests.append(body)
        self.results = results_in(format, body[key])
        if "tools" in body:
            tools = json.dumps(body["tools"]).replace("parameters_json_schema", "parametersJsonSchema")
            assert body["tools"]
            assert faults(json.loads(tools), format) == []
        step = self.script.pop(0)
        return (200, wire.response(format, step, len(self.requests))) if isinstance(step, wire.Says) else step


class _Handler(BaseHTTPRequestHandler):
    def do_POST(self):
        body = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
        self.server.headers.append(str(self.headers))
        try:
            status, answer = self.server.answer(self.path, body)
        except Exception:
            self.server.complaints.append(traceback.format_exc())
            status, answer = 400, {"error": {"message": "The request is badly formed."}}
        is_page = isinstance(answer, str)
        self.send_response(status)
        self.send_header("Content-Type", "text/html" if is_page else "application/json")
        self.end_headers()
        self.wfile.write((answer if is_page else json.dumps(answer)).encode())

    def log_message(self, *_):
        pass
