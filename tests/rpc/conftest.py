import itertools
import json
import subprocess

import pytest
from jsonschema import Draft202012Validator

from deltabox.rpc.schema import schema
from tests.sdk.conftest import project, session

__all__ = ["project", "session"]

FREE_FORM = {"env", "details"}  # the only objects that may have any key


def misspellings(value):
    """Copies of a value in which one object has a key too many, or one that is misspelt."""
    if isinstance(value, list):
        for index, each in enumerate(value[:3]):
            yield from ([*value[:index], wrong] for wrong in misspellings(each))
    elif isinstance(value, dict):
        yield value | {"surplus": None}
        if value:
            first, *others = value
            yield {f"{first}x": value[first]} | {key: value[key] for key in others}
        for key in value.keys() - FREE_FORM:
            yield from (value | {key: wrong} for wrong in misspellings(value[key]))


class Protocol:
    def __init__(self):
        self.schema = schema()

    def part(self, *names):
        found = self.schema
        for name in names:
            found = found["properties"][name]
        return Draft202012Validator(found | {"$defs": self.schema["$defs"]})

    def check(self, value, *names):
        validator = self.part(*names)
        validator.validate(value)
        assert not any(map(validator.is_valid, misspellings(value))), names


class Client:
    """Holds all that the server sends, and each request that it accepts, against the schema."""

    def __init__(self, box, protocol):
        self.process = box.spawn("serve", stdin=subprocess.PIPE)
        self.protocol = protocol
        self._ids = itertools.count(1)
        self._sent = {}

    def write(self, line):
        self.process.stdin.write(line + "\n")
        self.process.stdin.flush()

    def read(self):
        return self.checked(json.loads(self.process.stdout.readline()))

    def checked(self, message):
        check = self.protocol.check
        for each in message if isinstance(message, list) else [message]:
            if "method" in each:
                check(each["params"], "notifications", each["method"])
            elif "error" in each:
                check(each["error"], "errors", each["error"]["data"]["kind"])
            elif each["id"] in self._sent:
                method, params = self._sent[each["id"]]
                check({"params": params, "result": each["result"]}, "methods", method)
        return message

    def send(self, method, **params):
        id = next(self._ids)
        self._sent[id] = method, params
        self.write(json.dumps({"jsonrpc": "2.0", "id": id, "method": method, "params": params}))
        return id

    def ask(self, method, **params):
        id, reply = self.send(method, **params), self.read()
        assert reply["id"] == id
        return reply

    def __call__(self, method, **params):
        reply = self.ask(method, **params)
        assert "error" not in reply
        return reply["result"]


@pytest.fixture(scope="session")
def protocol():
    return Protocol()


@pytest.fixture
def rpc(box, project, protocol):
    return Client(box, protocol)
