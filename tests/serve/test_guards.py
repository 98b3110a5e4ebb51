"""Who may call, how much, and what happens when a client or the server goes."""

import contextlib
import json
import signal
import time

import openai
import pytest
from llm.command import refusal_of
from serve.serving import CHAT, ENDLESS, HELLO, serving
from serve.tiny import write_model

KEY = "correct-key"
WITH_KEY = {"Authorization": f"Bearer {KEY}"}
SHORT = {"messages": HELLO, "max_tokens": 1}
PAGE = "http://localhost:3000"


@pytest.fixture(scope="module")
def guarded(model):
    options = ["--max-body", 1000, "--allow-host", "box.test", "--allow-origin", PAGE, "--sequences", 1]
    with serving(model, *options, key=KEY) as server:
        yield server


@pytest.fixture(scope="module")
def endless_model(tmp_path_factory):
    return write_model(tmp_path_factory.mktemp("models") / "endless", max_position_embeddings=1 << 19)[0]


def one_at_a_time(model, **options):
    return serving(model, "--context", 1 << 19, "--sequences", 1, "--queue", 1, **options)


@pytest.mark.parametrize("address", ["0.0.0.0", "::", "192.0.2.1", "::ffff:192.0.2.1"])
def test_other_addresses_need_a_key(address, monkeypatch):
    """There is no such model, so nothing could listen even if the check failed."""
    monkeypatch.delenv("PUMICE_API_KEY", raising=False)
    assert "needs an API key" in refusal_of("serve", "/no/such/model", "--host", address, status=2)


@pytest.mark.parametrize(
    ("option", "value", "message"),
    [
        ("--api-key", "", "one or more"),
        ("--host", "box.test", "an IP address"),
        ("--allow-origin", "*", "a scheme and a host"),
        ("--allow-origin", f"{PAGE}/", "a scheme and a host"),
        ("--allow-host", "box.test:80", "no port"),
    ],
)
def test_guards_that_could_not_work_are_refused(option, value, message):
    assert message in refusal_of("serve", "/no/such/model", option, value, status=2)


def test_a_port_that_is_taken(guarded, model):
    assert f"127.0.0.1:{guarded.port}" in refusal_of("serve", model, "--port", guarded.port)


def test_a_template_that_leaves_the_messages_out(model, tmp_path):
    (tmp_path / "template").write_text("{{ prompt }}")
    options = ["--chat-template", tmp_path / "template", "--port", 0, "--device", "absent"]
    assert "leave the user's message out" in refusal_of("serve", model, *options)


def test_the_key(guarded):
    assert guarded.chat(max_tokens=1).choices
    for wrong in [KEY[:-1], KEY + "x", KEY * 2, KEY.upper()]:
        with pytest.raises(openai.AuthenticationError) as caught:
            guarded.client.with_options(api_key=wrong).models.list()
        assert caught.value.code == "invalid_api_key"
    for headers in [{}, {"Authorization": "Bearer "}, {"Authorization": KEY}]:
        assert guarded.fetch(CHAT, SHORT, headers).status == 401
    assert guarded.fetch("/health").status == 200


def test_hosts(guarded):
    for host in ["localhost", "LOCALHOST:1", "127.0.0.1:8080", "[::1]:8080", "[::1]", "Box.test:443"]:
        assert guarded.fetch("/health", headers={"Host": host}).status == 200, host
    for host in ["", "page.test", "localhost.page.test", "127.0.0.1.page.test:80", "box.tes", "0.0.0.0:80", "a" * 999]:
        assert guarded.fetch(CHAT, SHORT, WITH_KEY | {"Host": host}).value["error"]["code"] == "host_not_allowed", host


def test_origins(guarded):
    for origin in ["https://page.test", "null", "http://localhost:3001", PAGE + "0"]:
        for method in "POST", "OPTIONS":
            response = guarded.fetch(CHAT, SHORT, WITH_KEY | {"Origin": origin}, method)
            assert response.status == 403 and not response.getheader("Access-Control-Allow-Origin")
    asked = guarded.fetch(CHAT, None, {"Origin": PAGE, "Access-Control-Request-Headers": "authorization"}, "OPTIONS")
    assert (asked.status, asked.getheader("Access-Control-Allow-Headers")) == (204, "authorization")
    response = guarded.fetch(CHAT, SHORT, WITH_KEY | {"Origin": PAGE})
    assert (response.status, response.getheader("Access-Control-Allow-Origin")) == (200, PAGE)


def test_the_size_of_a_body(guarded):
    body = json.dumps(SHORT).ljust(1000).encode()
    assert guarded.fetch(CHAT, body, WITH_KEY).status == guarded.fetch(CHAT, iter([body]), WITH_KEY).status == 200
    assert guarded.fetch(CHAT, body + b" ", WITH_KEY).status == 413
    assert guarded.fetch(CHAT, iter([body, b" "]), WITH_KEY).status == 413
    assert guarded.fetch(CHAT, b"", WITH_KEY | {"Content-Length": str(1 << 40)}).status == 413
    with pytest.raises(openai.APIStatusError) as caught:
        guarded.chat(user="x" * (4 << 20))
    assert (caught.value.status_code, caught.value.code) == (413, "request_too_large")


def test_paths_and_methods(guarded):
    with pytest.raises(openai.NotFoundError):
        guarded.client.embeddings.create(model="", input="a")
    response = guarded.fetch(CHAT, headers=WITH_KEY)
    assert (response.status, response.getheader("Allow")) == (405, "POST")


@pytest.mark.parametrize("stream", [False, True])
def test_the_queue_is_bounded_and_hanging_up_frees_a_place(endless_model, stream):
    with one_at_a_time(endless_model) as server:
        running = server.send(CHAT, ENDLESS | {"stream": stream})
        server.await_answers(1)
        waiting = server.send(CHAT, ENDLESS | {"stream": stream})
        server.await_answers(2)
        with pytest.raises(openai.RateLimitError) as caught:
            server.chat(stream=stream)
        assert caught.value.response.headers["Retry-After"]
        waiting.close()
        server.await_answers(1)
        with contextlib.closing(server.send(CHAT, SHORT)) as behind:
            server.await_answers(2)
            running.close()
            assert behind.getresponse().status == 200
        server.await_answers(0)


@pytest.mark.long
def test_a_long_wait_is_not_idleness(endless_model):
    """The server is held still for longer than it lets a connection idle."""
    with serving(endless_model, "--context", 1 << 19, "--sequences", 1) as server:
        running = server.send(CHAT, ENDLESS)
        server.await_answers(1)
        waiting = [server.send(CHAT, SHORT | {"stream": stream}) for stream in (False, True)]
        server.await_answers(3)
        time.sleep(1)
        server.process.send_signal(signal.SIGSTOP)
        time.sleep(63)
        server.process.send_signal(signal.SIGCONT)
        running.close()
        for connection in waiting:
            with contextlib.closing(connection):
                assert b'"finish_reason":"length"' in connection.getresponse().read()


def test_ctrl_c_tells_the_clients(endless_model):
    with one_at_a_time(endless_model, stop=signal.SIGINT) as server:
        stream = server.chat(extra_body=ENDLESS, stream=True)
        idle = server.send("/health")
        with contextlib.closing(server.send(CHAT, ENDLESS)) as waiting, contextlib.closing(idle):
            server.await_answers(2)
            server.process.send_signal(signal.SIGINT)
            with pytest.raises(openai.APIError, match="the server is stopping"):
                list(stream)
            assert waiting.getresponse().status == 503
            server.process.wait(60)
