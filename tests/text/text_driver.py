"""The Python end of driver.c."""

import json
import os
import subprocess
from pathlib import Path

ERR_ARGUMENT, ERR_FORMAT, ERR_UNSUPPORTED = 1, 5, 6


class RefusedError(Exception):
    def __init__(self, status, message):
        super().__init__(message)
        self.status = status


def to_hex(text):
    return (text if isinstance(text, bytes) else text.encode()).hex()


class Driver:
    def __init__(self):
        program = Path(os.environ["PUMICE_BUILD"]) / "tests" / "test_text_driver"
        self.process = subprocess.Popen([program], stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True)

    def close(self):
        self.process.communicate()
        assert self.process.returncode == 0

    def call(self, call, **arguments):
        print(json.dumps({"call": call, **arguments}), file=self.process.stdin, flush=True)
        reply = json.loads(self.process.stdout.readline())
        if reply["status"]:
            raise RefusedError(reply["status"], bytes.fromhex(reply["message"]).decode())
        return reply

    def open(self, path):
        """Gives the chat template, the count of tokens, and under "ids" those that end a generation."""
        return self.call("open", path=str(path))

    def encode(self, text, add_start=True, parse_control=True):
        return self.call("encode", text=to_hex(text), add_start=add_start, parse_control=parse_control)["ids"]

    def stream(self, ids, continues=False):
        """A chunk for each id and one for the end. Fails unless each is valid UTF-8."""
        return [bytes.fromhex(chunk).decode() for chunk in self.call("stream", ids=ids, continues=continues)["chunks"]]

    def decode(self, ids, continues=False, control=False):
        text = bytes.fromhex(self.call("decode", ids=ids, continues=continues, control=control)["text"]).decode()
        assert control or text == "".join(self.stream(ids, continues))
        return text

    def token(self, **id_or_name):
        """A token's id, kind and bytes."""
        reply = self.call("token", **id_or_name)
        return reply["id"], ["unused", "text", "control", "end"][reply["kind"]], bytes.fromhex(reply["bytes"])

    def chat(self, messages, open_answer=True):
        """The ids of messages that go as C structs."""
        plain = [{key: to_hex(text) for key, text in message.items()} for message in messages]
        return self.call("chat", plain=plain, open_answer=open_answer)["ids"]

    def chat_json(self, messages, tools=None, template=None, open_answer=True, **variables):
        """The text and the ids of a conversation that goes as JSON."""
        parts = {"messages": messages, "tools": tools, "variables": variables}
        parts = {name: part if isinstance(part, str) else json.dumps(part) for name, part in parts.items() if part}
        reply = self.call("chat", template=template, open_answer=open_answer, **parts)
        return bytes.fromhex(reply["text"]).decode(), reply["ids"]

    def render_marked(self, source, settings, user_data):
        """The output's bytes, and for each whether it is the user's."""
        reply = self.call("render", source=to_hex(source), settings=settings, user_data=user_data)
        text = bytes.fromhex(reply["text"])
        return text, bytes.fromhex(reply["marks"]).ljust(len(text), b"\0")

    def render(self, source, **user_data):
        return self.render_marked(source, {}, user_data)[0].decode()
