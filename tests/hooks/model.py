"""A stand-in for a hosted model, on loopback. It speaks Anthropic's Messages API and follows a script."""

import json
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer


class Model(ThreadingHTTPServer):
    """`scripts` maps a phrase of a conversation's first prompt to the (tool, arguments) that it calls."""

    def __init__(self, scripts, between=None):
        super().__init__(("127.0.0.1", 0), _Handler)
        self.scripts = scripts
        self.between = between  # is given the results so far, before each step
        self.url = f"http://127.0.0.1:{self.server_port}"
        self.requests = []
        self.results = {}  # (phrase, step) -> the tool result, as JSON text

    def __enter__(self):
        threading.Thread(target=self.serve_forever, args=(0.02,), daemon=True).start()
        return self

    def __exit__(self, *_):
        self.shutdown()
        self.server_close()

    def next_block(self, request):
        self.requests.append(request)
        messages = request.get("messages", [])
        phrase = next((phrase for phrase in self.scripts if phrase in json.dumps(messages[:1])), None)
        if phrase is None or not request.get("tools"):
            return {"type": "text", "text": "Done."}
        blocks = [
            b for message in messages if isinstance(message["content"], list) for b in message["content"]
        ]
        results = [json.dumps(block.get("content")) for block in blocks if block["type"] == "tool_result"]
        self.results |= {(phrase, step): result for step, result in enumerate(results)}
        if len(results) >= len(self.scripts[phrase]):
            return {"type": "text", "text": "Done."}
        if self.between:
            self.between(results)
        name, arguments = self.scripts[phrase][len(results)]
        return {"type": "tool_use", "id": f"toolu_{len(self.requests)}", "name": name, "input": arguments}


class _Handler(BaseHTTPRequestHandler):
    def do_POST(self):
        request = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
        if not self.path.partition("?")[0].endswith("/messages"):
            return self.send_error(404)
        self.send_response(200)
        self.send_header("Content-Type", "text/event-stream")
        self.end_headers()
        for event in _stream(request["model"], self.server.next_block(request)):
            self.wfile.write(f"event: {event['type']}\ndata: {json.dumps(event)}\n\n".encode())
        return None

    def log_message(self, *_):
        pass


def _stream(model, block):
    usage = {"input_tokens": 1, "output_tokens": 1}
    message = {"id": f"msg_{block.get('id')}", "type": "message", "role": "assistant", "model": model}
    if block["type"] == "text":
        start, delta, stop = block | {"text": ""}, {"type": "text_delta", "text": block["text"]}, "end_turn"
    else:
        delta = {"type": "input_json_delta", "partial_json": json.dumps(block["input"])}
        start, stop = block | {"input": {}}, "tool_use"
    return [
        {"type": "message_start", "message": message | {"content": [], "usage": usage}},
        {"type": "content_block_start", "index": 0, "content_block": start},
        {"type": "content_block_delta", "index": 0, "delta": delta},
        {"type": "content_block_stop", "index": 0},
        {"type": "message_delta", "delta": {"stop_reason": stop, "stop_sequence": None}, "usage": usage},
        {"type": "message_stop"},
    ]
