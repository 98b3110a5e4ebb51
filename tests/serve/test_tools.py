"""Tool calls and reasoning through the official client, from scripted models and forced out of random ones."""

import json

import jsonschema
import openai
import pytest
from serve.schemas import Cat
from serve.serving import HELLO, serving
from serve.tiny import END, TEMPLATES, id_of, write_model

WEATHER = {
    "type": "object",
    "properties": {"city": {"type": "string", "maxLength": 8}, "days": {"type": "integer", "minimum": 1, "maximum": 7}},
    "required": ["city"],
    "additionalProperties": False,
}
TOOLS = [
    {"type": "function", "function": {"name": "weather", "parameters": WEATHER}},
    {"type": "function", "function": {"name": "time"}},
    openai.pydantic_function_tool(Cat),
]
SCHEMAS = {tool["function"]["name"]: tool["function"].get("parameters", {"const": {}}) for tool in TOOLS}
CALLS = [("weather", {"city": "Köln"}), ("time", {})]
CITY = [' {"ci', 'ty": "Kö', 'ln"}']
SCRIPTS = {
    "qwen": [
        *["<think>\nHm", "m.\n</thi", 'nk>\n\nLook.\n<tool_call>\n{"name": "wea', 'ther", "arguments":', *CITY],
        '}\n</tool_call>\n<tool_call>\n{"name": "time", "arguments": {}}\n</tool_call>',
    ],
    "llama": ["<|python_tag|>", '{"name": "weather", "parameters":', *CITY, '}; {"name": "time", "parameters": {}}'],
    "mistral-list": [
        "[TOOL_CALLS]",
        ' [{"name": "weather", "arguments":',
        *CITY,
        '}, {"name": "time", "arguments": {}}]',
    ],
}


def calls_of(message):
    return [(call.function.name, json.loads(call.function.arguments)) for call in message.tool_calls or []]


def streamed(server, **options):
    """The choice as the client puts it together from chunks."""
    state = openai.lib.streaming.chat.ChatCompletionStreamState()
    for chunk in server.chat(**options, stream=True):
        state.handle_chunk(chunk)
    return state.current_completion_snapshot.choices[0]


@pytest.fixture(scope="module", params=SCRIPTS)
def scripted(request, tmp_path_factory):
    script = SCRIPTS[request.param]
    path, tokenizer = write_model(tmp_path_factory.mktemp("models") / "scripted", request.param, [script])
    with serving(path, "--sequences", 2) as server:
        bias = {str(tokenizer.token_to_id(script[0])): 10}
        yield request.param, server, {"tools": TOOLS[:2], "temperature": 0, "logit_bias": bias, "max_tokens": 50}


def test_parallel_calls_whole_and_streamed(scripted):
    form, server, options = scripted
    for choice in server.chat(**options).choices[0], streamed(server, **options):
        assert (calls_of(choice.message), choice.finish_reason) == (CALLS, "tool_calls")
        assert len({call.id for call in choice.message.tool_calls}) == 2
        texts = choice.message.model_extra.get("reasoning_content"), choice.message.content or None
        assert texts == (("Hmm.", "Look.") if form == "qwen" else (None, None))
    deltas = [call for chunk in server.chat(**options, stream=True) for call in chunk.choices[0].delta.tool_calls or []]
    assert [call.function.arguments for call in deltas if call.index == 0] == ['{"ci', 'ty": "Kö', 'ln"}']


def test_a_call_that_is_cut_short_says_so(scripted):
    form, server, options = scripted
    (choice,) = server.chat(**options | {"max_tokens": SCRIPTS[form].index(CITY[0]) + 1}).choices
    assert (choice.finish_reason, choice.message.tool_calls[0].function.arguments) == ("length", '{"ci')
    assert server.chat(**options, stop="Köln").choices[0].finish_reason == "length"


def test_no_calls_when_none_are_wanted(scripted):
    _, server, options = scripted
    (choice,) = server.chat(**options, tool_choice="none").choices
    assert not choice.message.tool_calls and choice.finish_reason == "stop" and "Köln" in choice.message.content


def test_results_go_back(scripted):
    _, server, options = scripted
    message = server.chat(**options).choices[0].message
    message.tool_calls[1].id = "call_from_another_model"
    results = [{"role": "tool", "tool_call_id": call.id, "content": "fine"} for call in message.tool_calls]
    assert calls_of(server.chat(**options, messages=[*HELLO, message, *results]).choices[0].message) == CALLS


@pytest.fixture(scope="module", params=["qwen", "llama", "mistral-list", "mistral"])
def random_model(request, model, tmp_path_factory):
    template = tmp_path_factory.mktemp("templates") / "chat.jinja"
    template.write_text(TEMPLATES[request.param])
    with serving(model, "--chat-template", template, "--sequences", 8) as server:
        yield request.param, server


def forced(server, bias=None, **options):
    """The calls of several answers, which are checked against their schemas."""
    closing = {END: 1, id_of("}"): 5, id_of('"'): 3, id_of("<think>"): -100, id_of("<"): -9, id_of("[THINK]"): -100}
    biases = {str(token): value for token, value in (closing | (bias or {})).items()}
    choices = server.chat(**{"tools": TOOLS, "n": 12, "seed": 1, "logit_bias": biases} | options).choices
    assert all(choice.finish_reason == "tool_calls" for choice in choices)
    answers = [calls_of(choice.message) for choice in choices]
    for name, arguments in (call for calls in answers for call in calls):
        jsonschema.validate(arguments, SCHEMAS[name])
    return answers


def test_a_required_call_is_valid(random_model):
    form, server = random_model
    answers = forced(server, tool_choice="required")
    assert len({name for calls in answers for name, _ in calls}) > 1
    assert (max(map(len, answers)) > 1) == (form != "llama")
    assert {len(calls) for calls in forced(server, tool_choice="required", parallel_tool_calls=False)} == {1}


def test_a_named_call_is_the_only_one(random_model):
    _, server = random_model
    named = {"type": "function", "function": {"name": "weather"}}
    assert {tuple(name for name, _ in calls) for calls in forced(server, tool_choice=named)} == {("weather",)}
    allowed = {"type": "allowed_tools", "allowed_tools": {"mode": "required", "tools": [named]}}
    assert {name for calls in forced(server, tool_choice=allowed) for name, _ in calls} == {"weather"}


def test_a_strict_call_that_the_model_chooses_is_valid(random_model):
    form, server = random_model
    opener = {"qwen": "<tool_call>", "llama": "<|python_tag|>"}.get(form, "[TOOL_CALLS]")
    answers = forced(server, {id_of(opener): 30, id_of("<"): -100}, tools=TOOLS[2:], parallel_tool_calls=False)
    assert {name for calls in answers for name, _ in calls} == {"Cat"}


def test_spacing_does_not_get_a_call_past_its_strict_schema(tmp_path):
    script = ['{"name":"Cat","parameters" :{"lives": 0}}']
    path, tokenizer = write_model(tmp_path / "scripted", "llama", [script])
    options = {"temperature": 0, "max_tokens": 2, "logit_bias": {str(tokenizer.token_to_id(script[0])): 10}}
    lax = [{"type": "function", "function": {"name": "Cat"}}]
    with serving(path, "--sequences", 1) as server:
        assert calls_of(server.chat(tools=lax, **options).choices[0].message) == [("Cat", {"lives": 0})]
        assert not server.chat(tools=TOOLS[2:], **options).choices[0].message.tool_calls


def test_only_a_strict_tool_needs_a_schema_that_is_honoured(random_model):
    _, server = random_model
    function = {"name": "odd", "parameters": {"properties": {"a": {"multipleOf": 2}}}}
    server.chat(tools=[{"type": "function", "function": function}], tool_choice="required", max_tokens=1)
    with pytest.raises(openai.BadRequestError, match=r"odd.*multipleOf"):
        server.chat(tools=[{"type": "function", "function": function | {"strict": True}}])
    with pytest.raises(openai.BadRequestError, match="among"):
        server.chat(tools=TOOLS, tool_choice={"type": "function", "function": {"name": "odd"}})


def test_another_form_of_calls_is_refused(tmp_path):
    with serving(write_model(tmp_path / "qwen-by-name-only", "other")[0]) as server:
        with pytest.raises(openai.BadRequestError, match="form of Qwen, Llama 3 or Mistral"):
            server.chat(tools=TOOLS)
        assert server.chat(max_tokens=1).choices
