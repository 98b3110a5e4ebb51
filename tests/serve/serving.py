"""Starts `pumice serve` on a free port of loopback, and talks to it."""

import contextlib
import http.client
import json
import os
import re
import signal
import subprocess
import time

import openai
from llm.command import PUMICE

CHAT = "/v1/chat/completions"
HELLO = [{"role": "user", "content": "Hello"}]
# A request that holds its place until it is ended from outside, given the context of `endless_model`.
ENDLESS = {"messages": HELLO, "ignore_eos": True}


class Server:
    def __init__(self, process, key):
        self.process = process
        line = process.stderr.readline()
        while line and " serving " not in line:
            line = process.stderr.readline()
        self.port = int(re.search(r"http://127\.0\.0\.1:(\d+)/v1", line)[1])
        url = f"http://127.0.0.1:{self.port}/v1"
        direct = openai.DefaultHttpxClient(trust_env=False)
        self.client = openai.OpenAI(base_url=url, api_key=key or "none", max_retries=0, http_client=direct, timeout=600)

    def chat(self, **options):
        return self.client.chat.completions.create(**{"model": "any name", "messages": HELLO, **options})

    def send(self, path, body=None, headers=None, method=None):
        """Sends a request, and gives its connection."""
        connection = http.client.HTTPConnection("127.0.0.1", self.port, timeout=600)
        data = json.dumps(body) if isinstance(body, dict) else body
        connection.request(method or ("GET" if body is None else "POST"), path, data, headers or {})
        return connection

    def fetch(self, *request, **options):
        """The response, with its JSON in `value`."""
        with contextlib.closing(self.send(*request, **options)) as connection:
            response = connection.getresponse()
            response.value = json.loads(response.read() or "null")
            return response

    def await_answers(self, count):
        """Waits until so many answers run or wait."""
        deadline = time.monotonic() + 60
        while self.fetch("/health").value["answers"] != count:
            assert time.monotonic() < deadline
            time.sleep(0.01)


@contextlib.contextmanager
def serving(model, *arguments, key=None, env=None, stop=signal.SIGTERM):
    """Fails unless the server ends cleanly and silently."""
    environment = {name: value for name, value in os.environ.items() if name != "PUMICE_API_KEY"}
    environment |= {"PUMICE_DEVICE": "cpu"} | ({"PUMICE_API_KEY": key} if key else {}) | (env or {})
    process = subprocess.Popen(
        [PUMICE, "serve", model, "--port", "0", "--threads", "1", *map(str, arguments)],
        env=environment,
        stderr=subprocess.PIPE,
        text=True,
        preexec_fn=lambda: signal.signal(signal.SIGINT, signal.SIG_DFL),  # a shell's background job ignores it
    )
    try:
        server = Server(process, key)
        with server.client:
            yield server
    finally:
        process.send_signal(stop)
        rest = process.communicate(timeout=60)[1]
    assert (process.returncode, rest) == (0 if stop == signal.SIGTERM else -stop, "")
