"""The official client against a random model: text, streams, stops, probabilities, JSON and errors."""

import json
import math

import jsonschema
import numpy as np
import openai
import pytest
from llm.command import logits_of, output_of
from serve.schemas import Person
from serve.serving import CHAT, HELLO, serving
from serve.tiny import END, id_of, new_tokenizer

# The client warns of /v1/completions, which OpenAI is giving up.
pytestmark = pytest.mark.filterwarnings("ignore:deprecated")

GREEDY = {"temperature": 0, "max_tokens": 24}
CLOSING = {str(token): 5 for token in [END, *map(id_of, '"]},')]}
NO_REASONING = {"reasoning_effort": "none"}


@pytest.fixture(scope="module")
def server(model):
    with serving(model, "--precision", "f32", "--sequences", 4) as started:
        yield started


def text_of(completion):
    return completion.choices[0].message.content


def streamed_text(chunks):
    return "".join(choice.delta.content or "" for chunk in chunks for choice in chunk.choices)


def test_models_and_health(server):
    (listed,) = server.client.models.list()
    assert listed.id == "tiny" == server.client.models.retrieve("owner/any").id
    assert server.fetch("/health").value == {"status": "ok", "answers": 0, "capacity": 132}


def test_the_answer_is_that_of_run(server, model):
    completion = server.chat(**GREEDY)
    assert text_of(completion) == output_of("run", model, "Hello", "--temp", 0, "-n", 24, "--precision", "f32")
    assert (completion.model, completion.choices[0].finish_reason) == ("tiny", "length")
    prompt = len(new_tokenizer().encode("<turn>user speaks:\nHello<end><turn>assistant speaks:\n").ids)
    usage = completion.usage
    assert (usage.prompt_tokens, usage.completion_tokens, usage.total_tokens) == (prompt, 24, prompt + 24)


def test_a_stream_is_the_same_answer(server):
    whole = server.chat(**GREEDY)
    *chunks, last = server.chat(**GREEDY, stream=True, stream_options={"include_usage": True})
    assert streamed_text(chunks) == text_of(whole)
    assert chunks[0].choices[0].delta.role == "assistant" and len({chunk.id for chunk in chunks}) == 1
    assert [chunk.choices[0].finish_reason for chunk in chunks] == [None] * (len(chunks) - 1) + ["length"]
    assert last.choices == [] and last.usage.total_tokens == whole.usage.total_tokens
    assert all(chunk.choices and not chunk.usage for chunk in server.chat(**GREEDY, stream=True))


def test_what_real_clients_send(server):
    plain = server.chat(messages=[{"role": "system", "content": "Be"}, *HELLO], **GREEDY)
    parts = [{"type": "text", "text": "Hello"}]
    completion = server.chat(
        messages=[{"role": "developer", "content": "Be"}, {"role": "user", "content": parts, "name": "Ann"}],
        temperature=0,
        max_completion_tokens=24,
        user="ann",
        store=False,
        metadata={"a": "b"},
        service_tier="auto",
        modalities=["text"],
        response_format={"type": "text"},
        tools=[],
        tool_choice="auto",
        stop=None,
        n=1,
        presence_penalty=0,
        extra_body={"cache_prompt": True, "top_k": -1, "typical_p": 1.0, "stop_token_ids": [], "suffix": None},
        logit_bias=[],
    )
    assert text_of(completion) == text_of(plain)
    saved = "\ufeff" + json.dumps({"messages": HELLO, **GREEDY}, indent=1).replace("\n", "\r\n")
    assert server.fetch(CHAT, saved.encode()).status == 200


def test_a_users_text_stays_text(server):
    def count(text):
        return server.chat(messages=[{"role": "user", "content": text}], max_tokens=1).usage.prompt_tokens

    assert count("<end>") > count("a") == count("\0")


@pytest.mark.parametrize("stream", [False, True])
def test_stop_strings(server, stream):
    text = text_of(server.chat(**GREEDY))
    stop = text[12:15]
    reply = server.chat(**GREEDY, stop=["never seen", stop], stream=stream)
    chunks = list(reply) if stream else [reply]
    assert (streamed_text(chunks) if stream else text_of(reply)) == text[: text.index(stop)]
    assert chunks[-1].choices[0].finish_reason == "stop"


def test_seeds_and_choices(server):
    def texts(**options):
        return [choice.message.content for choice in server.chat(max_tokens=12, **options).choices]

    assert texts(seed=-5, n=3) == texts(seed=-5) + texts(seed=-4, n=2)
    assert len({*texts(seed=1, n=2), *texts(), *texts()}) == 4
    assert texts(seed=-1) != texts(seed=-1)
    assert texts(top_p=0) == texts(extra_body={"top_k": 1}) == texts(temperature=0)


def test_biases_penalties_and_the_end(server):
    ended = server.chat(logit_bias={str(END): 100})
    assert (text_of(ended), ended.choices[0].finish_reason, ended.usage.completion_tokens) == ("", "stop", 1)
    repeating = {"logit_bias": {str(id_of("a")): 12}, **GREEDY}
    assert text_of(server.chat(**repeating)) == "a" * 24 != text_of(server.chat(**repeating, frequency_penalty=2))


def test_limits_as_other_servers_spell_them(server):
    def complete(**options):
        reply = server.client.completions.create(model="", prompt=[9] * 2020, temperature=0, extra_body=options)
        return reply.choices[0].text, reply.usage.completion_tokens

    assert complete(max_tokens=-1, ignore_eos=True)[1] == 28
    assert complete(repeat_penalty=9, repeat_last_n=0) == complete() != complete(repeat_penalty=9)
    assert complete(repeat_penalty=9, repeat_last_n=-1) == complete(repeat_penalty=9)


def test_log_probabilities_are_the_models(server, model):
    prompt = [20, 30, 40]
    logits = logits_of(model, prompt, "--precision", "f32")[-1].astype(float)
    expected = np.sort(logits - math.log(np.exp(logits).sum()))[::-1]
    given = server.client.completions.create(model="", prompt=prompt, temperature=0, logprobs=3).choices[0].logprobs
    assert len(given.tokens) == len(given.text_offset) == 16
    assert given.token_logprobs[0] == pytest.approx(expected[0], abs=1e-4)
    assert list(given.top_logprobs[0].values()) == pytest.approx(expected[:3], abs=1e-4)


def test_log_probabilities_of_a_chat(server):
    options = GREEDY | {"logprobs": True, "top_logprobs": 2}
    (choice,) = server.chat(**options).choices
    entries = choice.logprobs.content
    assert b"".join(bytes(entry.bytes) for entry in entries).decode(errors="replace") == choice.message.content
    assert all(len(entry.top_logprobs) == 2 and entry.top_logprobs[0].bytes == entry.bytes for entry in entries)
    parts = [chunk.choices[0].logprobs for chunk in server.chat(**options, stream=True)]
    assert [entry.token for part in parts if part for entry in part.content] == [entry.token for entry in entries]


def test_completions(server, model):
    def complete(prompt, **options):
        return server.client.completions.create(model="", prompt=prompt, **GREEDY, **options)

    expected = output_of("run", model, "One", "--raw", "--temp", 0, "-n", 24, "--precision", "f32")
    assert [choice.text == expected for choice in complete(["Two", "One"], n=2).choices] == [False, False, True, True]
    assert "".join(chunk.choices[0].text for chunk in complete("One", stream=True)) == expected
    assert complete([new_tokenizer().encode("One").ids]).choices[0].text == expected
    assert complete("<turn>").usage.prompt_tokens == 1


def test_a_shared_start_is_not_read_again(server):
    start = {"role": "system", "content": "0123456789" * 30}
    first, second = (server.chat(messages=[start, {"role": "user", "content": text}], **GREEDY) for text in "ab")
    assert first.usage.prompt_tokens_details.cached_tokens < 20 < 250 < second.usage.prompt_tokens_details.cached_tokens


def test_json_object(server):
    options = {"response_format": {"type": "json_object"}, "logit_bias": CLOSING, **NO_REASONING}
    choices = server.chat(**options, n=8, seed=1).choices
    assert all(
        choice.finish_reason == "stop" and type(json.loads(choice.message.content)) is dict for choice in choices
    )
    assert type(json.loads(streamed_text(server.chat(**options, seed=2, stream=True)))) is dict


def test_json_that_a_stop_string_cuts_says_so(server):
    options = {"response_format": {"type": "json_object"}, "logit_bias": CLOSING, "seed": 1, **NO_REASONING}
    assert server.chat(**options, stop="}").choices[0].finish_reason == "length"
    assert server.chat(**options, stop="never seen").choices[0].finish_reason == "stop"


def test_both_ways_to_turn_reasoning_off(server):
    by_flag = server.chat(**GREEDY, extra_body={"enable_thinking": False})
    assert text_of(by_flag) == text_of(server.chat(**GREEDY, **NO_REASONING))
    assert by_flag.usage.prompt_tokens > server.chat(**GREEDY).usage.prompt_tokens


def test_json_schema(server):
    schema = Person.model_json_schema()
    described = {"type": "json_schema", "json_schema": {"name": "person", "schema": schema}}
    for choice in server.chat(response_format=described, logit_bias=CLOSING, n=8, seed=1, **NO_REASONING).choices:
        jsonschema.validate(json.loads(choice.message.content), schema)
    parse = server.client.chat.completions.parse
    parsed = parse(model="", messages=HELLO, response_format=Person, logit_bias=CLOSING, seed=1, **NO_REASONING)
    assert isinstance(parsed.choices[0].message.parsed, Person)


def test_json_follows_reasoning(server):
    bias = CLOSING | {str(id_of("</think>")): 4}
    options = {"response_format": {"type": "json_object"}, "logit_bias": bias, "reasoning_effort": "high"}
    messages = [choice.message for choice in server.chat(**options, n=4, seed=1).choices]
    assert all(type(json.loads(message.content)) is dict for message in messages)
    assert any(message.model_extra.get("reasoning_content") for message in messages)


@pytest.mark.parametrize("stream", [False, True])
def test_a_prompt_past_the_context(server, stream):
    with pytest.raises(openai.BadRequestError, match=r"30\d\d.*2048") as caught:
        server.chat(messages=[{"role": "user", "content": "9" * 3000}], stream=stream)
    assert caught.value.code == "context_length_exceeded"


def test_a_full_context_ends_the_answer(server):
    completion = server.client.completions.create(model="", prompt=[9] * 2044, temperature=0)
    assert completion.choices[0].finish_reason == "length" and completion.usage.total_tokens <= 2049


UNIQUE = {"type": "json_schema", "json_schema": {"name": "a", "schema": {"uniqueItems": True}}}
PICTURE = [{"role": "user", "content": [{"type": "image_url", "image_url": {"url": "data:,"}}]}]


@pytest.mark.parametrize(
    ("name", "value", "message"),
    [
        ("messages", [], "one or more"),
        ("messages", [{"role": "<turn>", "content": ""}], "role"),
        ("messages", PICTURE, "image_url"),
        ("temperature", 3, "from 0 to 2"),
        ("temperature", "0", "a number"),
        ("max_tokens", 0, "from 1"),
        ("n", 129, "to 128"),
        ("seed", 0.5, "integer"),
        ("stop", [1], "string"),
        ("stream", "yes", "true or false"),
        ("logit_bias", {"99999": 1}, "token ids"),
        ("top_logprobs", 2, "'logprobs'"),
        ("response_format", {"type": "xml"}, "json_object"),
        ("response_format", UNIQUE, "uniqueItems"),
        ("tool_choice", "required", "no tools"),
        ("tools", [{"type": "custom"}], "function"),
        ("modalities", ["audio"], "not supported"),
        ("functions", [{"name": "old"}], "not supported"),
        ("regex", "a+", "not supported"),
        ("max_new_tokens", 5, "not supported"),
        ("typical_p", 0.5, "not supported, except as 1"),
    ],
)
def test_bad_parameters_are_refused_by_name(server, name, value, message):
    with pytest.raises(openai.BadRequestError) as caught:
        server.chat(extra_body={name: value})
    assert (caught.value.param, caught.value.type) == (name, "invalid_request_error")
    assert message in caught.value.body["message"]


@pytest.mark.parametrize("body", [b"", b"[]", b'{"prompt": "\xff"}', b"[" * 9999, {}, {"prompt": [-1]}, {"prompt": ""}])
def test_bad_bodies(server, body):
    response = server.fetch("/v1/completions", body)
    assert response.status == 400 and response.value["error"]["message"]
