"""A scripted model on loopback, which speaks the streamed APIs of Anthropic, OpenAI and Gemini."""

import http.server
import json
import os
from contextlib import contextmanager
from typing import NamedTuple

from tests.support.servers import serving
from tests.support.trees import write_files

KEY = "made-up-key-for-the-scripted-model"
# Each agent's shell tool, and its parameter.
_SHELLS = {"Bash": "command", "bash": "command", "exec_command": "cmd"}
_SHELLS |= {"shell_command": "command", "run_shell_command": "command"}


class Shell(NamedTuple):
    """A step that calls the agent's shell tool. A step that is a string ends the turn."""

    command: str


class Request(NamedTuple):
    path: str
    headers: dict  # the names are in lower case
    body: dict

    @property
    def text(self):
        return json.dumps(self.body)


class Model(http.server.ThreadingHTTPServer):
    """Gives one of `steps` to each request that offers a shell, and then "done".

    A step may be a function of the request. Other requests, as for a title, are not recorded.
    """

    def __init__(self, steps):
        super().__init__(("127.0.0.1", 0), _Handler)
        self.steps, self.requests = list(steps), []
        self.host = f"127.0.0.1:{self.server_address[1]}"
        self.url = f"http://{self.host}"

    def answer(self, request):
        """The text to say, or a tool's name and arguments."""
        shell = next((name for name in _SHELLS if name in _names(request.body.get("tools"))), None)
        if shell is None:
            return "ok"
        self.requests.append(request)
        step = self.steps.pop(0) if self.steps else "done"
        step = step(request) if callable(step) else step
        return (shell, {_SHELLS[shell]: step.command}) if isinstance(step, Shell) else step


def _names(tools):
    for tool in tools or ():
        yield tool.get("function", tool).get("name")
        yield from _names(tool.get("functionDeclarations") or tool.get("tools"))


class _Handler(http.server.BaseHTTPRequestHandler):
    def log_message(self, *_):
        pass

    def do_GET(self):
        self.protocol_version = "HTTP/1.1"
        self.send_error(426 if self.headers["Upgrade"] else 404)  # 426 turns codex from WebSockets

    def do_POST(self):
        body = self.rfile.read(int(self.headers["Content-Length"] or 0))
        path = self.path.partition("?")[0]
        form = next((form for end, form in _FORMS.items() if path.endswith(end)), None)
        if form is None:
            return self.send_error(404)
        headers = {name.lower(): value for name, value in self.headers.items()}
        answer = self.server.answer(Request(self.path, headers, json.loads(body)))
        self.send_response(200)
        self.send_header("Content-Type", "text/event-stream")
        self.end_headers()
        for event in form(answer, os.urandom(6).hex()):
            name = f"event: {event['type']}\n" if "type" in event else ""
            self.wfile.write(f"{name}data: {json.dumps(event)}\n\n".encode())
        if form is _chat:
            self.wfile.write(b"data: [DONE]\n\n")


def _anthropic(answer, id):
    usage = {"input_tokens": 1, "output_tokens": 1}
    message = {"id": f"msg_{id}", "type": "message", "role": "assistant", "model": "scripted"}
    if isinstance(answer, str):
        block, delta = {"type": "text", "text": ""}, {"type": "text_delta", "text": answer}
    else:
        block = {"type": "tool_use", "id": f"toolu_{id}", "name": answer[0], "input": {}}
        delta = {"type": "input_json_delta", "partial_json": json.dumps(answer[1])}
    stop = "end_turn" if isinstance(answer, str) else "tool_use"
    yield {"type": "message_start", "message": {**message, "content": [], "usage": usage}}
    yield {"type": "content_block_start", "index": 0, "content_block": block}
    yield {"type": "content_block_delta", "index": 0, "delta": delta}
    yield {"type": "content_block_stop", "index": 0}
    yield {"type": "message_delta", "delta": {"stop_reason": stop}, "usage": usage}
    yield {"type": "message_stop"}


def _openai(answer, id):
    if isinstance(answer, str):
        content = [{"type": "output_text", "text": answer}]
        item = {"type": "message", "id": f"msg_{id}", "role": "assistant", "content": content}
    else:
        item = {"type": "function_call", "call_id": f"call_{id}", "name": answer[0]}
        item["arguments"] = json.dumps(answer[1])
    yield {"type": "response.created", "response": {"id": id}}
    yield {"type": "response.output_item.done", "item": item}
    yield {"type": "response.completed", "response": {"id": id}}


def _chat(answer, id):
    if isinstance(answer, str):
        yield {"choices": [{"delta": {"content": answer}, "finish_reason": "stop"}]}
    else:
        function = {"name": answer[0], "arguments": json.dumps(answer[1])}
        calls = [{"index": 0, "id": f"call_{id}", "type": "function", "function": function}]
        yield {"choices": [{"delta": {"tool_calls": calls}, "finish_reason": "tool_calls"}]}


def _gemini(answer, _):
    is_text = isinstance(answer, str)
    part = {"text": answer} if is_text else {"functionCall": {"name": answer[0], "args": answer[1]}}
    yield {"candidates": [{"content": {"role": "model", "parts": [part]}, "finishReason": "STOP"}]}


_FORMS = {"/messages": _anthropic, "/responses": _openai, ":streamGenerateContent": _gemini}
_FORMS["/chat/completions"] = _chat


@contextmanager
def scripted_model(*steps):
    with serving(model := Model(steps)):
        yield model


def use_model(box, model):
    """Point each agent of the box's person at the model, and return flags that allow only that."""
    box.env |= dict.fromkeys(("ANTHROPIC_API_KEY", "CODEX_API_KEY", "GEMINI_API_KEY"), KEY)
    box.env |= {"ANTHROPIC_BASE_URL": model.url, "GOOGLE_GEMINI_BASE_URL": model.url}
    gemini = {"security": {"auth": {"selectedType": "gemini-api-key"}}, "model": {"name": "test"}}
    opencode = {"provider": {"anthropic": {"options": {"baseURL": f"{model.url}/v1"}}}}
    settings = {
        ".claude/settings.json": {
            "permissions": {"allow": ["Bash"], "defaultMode": "default"},
            "env": {"CLAUDE_CODE_DISABLE_NONESSENTIAL_TRAFFIC": "1"},
        },
        ".gemini/settings.json": gemini | {"privacy": {"usageStatisticsEnabled": False}},
        ".pi/agent/models.json": {"providers": {"anthropic": {"baseUrl": model.url}}},
        ".pi/agent/settings.json": {"defaultProvider": "anthropic"},
        ".config/opencode/opencode.json": opencode | {"enabled_providers": ["anthropic"]},
    }
    write_files(box.home, {path: json.dumps(value) for path, value in settings.items()})
    codex = f'model = "test"\nopenai_base_url = "{model.url}/v1"\n'
    write_files(box.home, {".codex/config.toml": codex + "[features]\nplugins = false\n"})
    # The profile's own hosts are allowed too, so the policy denies every name.
    write_files(box.root, {"offline.toml": 'network.deny = ["*"]\n'})
    return "--policy", str(box.root / "offline.toml"), "--allow-host", model.host
