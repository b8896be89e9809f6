"""An OpenAI-compatible HTTP server on loopback, whose answers come from a script."""

import json
import re
import threading
from dataclasses import dataclass, field
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer


@dataclass
class Response:
    body: object
    status: int = 200
    headers: dict = field(default_factory=dict)


@dataclass
class Request:
    path: str
    headers: dict
    body: dict

    @property
    def prompt(self):
        return self.body["messages"][0]["content"]

    @property
    def last(self):
        return self.body["messages"][-1]["content"]

    @property
    def role(self):
        found = re.match(r"You are the (\w+)", self.prompt)
        return found[1] if found else "check"


def completion(content, finish="stop", usage=(100, 20), **message):
    choice = {
        "index": 0,
        "finish_reason": finish,
        "message": {"role": "assistant", "content": content, **message},
    }
    body = {"id": "scripted", "object": "chat.completion", "model": "scripted", "choices": [choice]}
    if usage:
        body["usage"] = {"prompt_tokens": usage[0], "completion_tokens": usage[1], "total_tokens": sum(usage)}
    return Response(body)


def tool_call(name, arguments):
    text = arguments if isinstance(arguments, str) else json.dumps(arguments)
    call = {"id": "call_1", "type": "function", "function": {"name": name, "arguments": text}}
    return completion(None, "tool_calls", tool_calls=[call])


def refusal(status, message, **headers):
    headers = {name.replace("_", "-"): value for name, value in headers.items()}
    return Response({"error": {"message": message, "type": "error"}}, status, headers)


def coded(source, **entry):
    """A coder's reply: JSON, then the file in a fenced block."""
    return json.dumps({"patches": [{"description": "scripted", **entry}]}) + f"\n```python\n{source}\n```\n"


class ScriptedServer(ThreadingHTTPServer):
    """`script` is a list of answers, whose last repeats, or a function of the request.

    An answer is a Response, the reply's text, or a dictionary to send as JSON text.
    """

    def __init__(self, script=("OK",)):
        super().__init__(("127.0.0.1", 0), _Handler)
        self.script = script
        self.requests = []
        self.url = f"http://127.0.0.1:{self.server_port}/v1"

    def __enter__(self):
        threading.Thread(target=self.serve_forever, args=(0.01,), daemon=True).start()
        return self

    def __exit__(self, *exception):
        self.shutdown()
        self.server_close()

    def asked(self, role):
        return [request for request in self.requests if request.role == role]

    def answer(self, request):
        self.requests.append(request)
        script = self.script
        answer = script(request) if callable(script) else script[min(len(self.requests), len(script)) - 1]
        if isinstance(answer, Response):
            return answer
        return completion(answer if isinstance(answer, str) else json.dumps(answer))


class _Handler(BaseHTTPRequestHandler):
    def do_POST(self):
        body = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
        response = self.server.answer(
            Request(self.path, {k.lower(): v for k, v in self.headers.items()}, body)
        )
        text = isinstance(response.body, str)
        data = (response.body if text else json.dumps(response.body)).encode()
        headers = {"Content-Type": "text/html" if text else "application/json", "Content-Length": len(data)}
        try:
            self.send_response(response.status)
            for name, value in (headers | response.headers).items():
                self.send_header(name, str(value))
            self.end_headers()
            self.wfile.write(data)
        except ConnectionError:
            self.close_connection = True

    def log_message(self, *arguments):
        """Keeps pytest's output clean."""
