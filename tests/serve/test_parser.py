"""Parting answers into reasoning, content and calls. The driver also cuts each text at every byte."""

import pytest
from published import llama_cpp
from serve.tiny import TEMPLATES

TOOLS = ["get", "get_time"]
# Its strings hold all that could be taken for the end of a call.
TRICKY = '{"a": "é }\\" </tool_call> [TOOL_CALLS] \\\\", "b": {"c": [{}]}}'
ONE = [("name", "get_time"), ("arguments", TRICKY)]
TWO = [*ONE, ("name", "get"), ("arguments", "{}")]


def call(name, arguments, key="arguments"):
    return f'{{"name": "{name}", "{key}": {arguments}}}'


QWEN = f"<tool_call>\n{call('get_time', TRICKY)}\n</tool_call>\n<tool_call>{call('get', '{}')}</tool_call>"
LLAMA = call("get_time", TRICKY, "parameters") + "; " + call("get", "{}", "parameters")
MISTRAL_LIST = f"[TOOL_CALLS] [{call('get_time', TRICKY)}, {call('get', '{}')}]"
MISTRAL = f"[TOOL_CALLS]get_time[ARGS]{TRICKY}[TOOL_CALLS]get[ARGS]{{}}"


def parts_of(driver, template, text, prompt="", **options):
    reply = driver("parse", template=template, text=text, prompt=prompt, tools=TOOLS, **options)
    return [(["reasoning", "content", "name", "arguments"][kind], part) for kind, part in reply["parts"]]


@pytest.mark.parametrize(
    ("form", "text", "parts"),
    [
        ("qwen", QWEN, TWO),
        ("qwen", f"Let me see.\n\n{QWEN}\n", [("content", "Let me see."), *TWO]),
        ("qwen", f"<think>\nUse {QWEN}?\n</think>\n\n{QWEN}", [("reasoning", f"Use {QWEN}?"), *TWO]),
        ("qwen", "<think>\n\n</think>\n\nA <think> b\n", [("content", "A <think> b\n")]),
        ("qwen", "\n<think>a </thin b</think>c", [("reasoning", "a </thin b"), ("content", "c")]),
        ("qwen", "<think>cut short </th", [("reasoning", "cut short </th")]),
        ("qwen", QWEN[:50], [("name", "get_time"), ("arguments", '{"a"')]),
        ("qwen", QWEN[:-5], TWO),
        ("llama", LLAMA, TWO),
        ("llama", '\n{"type":"function","name":"get","parameters":{}}', TWO[2:]),
        ("mistral-list", MISTRAL_LIST, TWO),
        ("mistral-list", f"So:{MISTRAL_LIST}", [("content", "So:"), *TWO]),
        ("mistral", MISTRAL, TWO),
        ("mistral", f"[THINK]Hm[/THINK]Well {MISTRAL}", [("reasoning", "Hm"), ("content", "Well"), *TWO]),
    ],
)
def test_parts(driver, form, text, parts):
    assert parts_of(driver, TEMPLATES[form], text) == parts


@pytest.mark.parametrize(
    ("form", "text"),
    [
        ("qwen", "  1 < 2 <thin <tool_cal \n"),
        ("qwen", f"<tool_call>\n{call('unknown', '{}')}\n</tool_call>"),
        ("qwen", '<tool_call>\n{"name": "get'),
        ("qwen", " <thi"),
        ("llama", '{"name": "get", "age": 3}'),
        ("llama", call("Bob", "{}", "parameters")),
        ("llama", f"For example: {LLAMA}"),
        ("llama", "<think>not this model's marker</think>"),
        ("mistral", "[TOOL_CALLS]got [1]"),
        ("other", QWEN),
    ],
)
def test_what_is_no_call_stays_content(driver, form, text):
    assert parts_of(driver, TEMPLATES[form], text) == [("content", text)]


def test_one_call_only(driver):
    assert parts_of(driver, TEMPLATES["llama"], LLAMA, one_call=True) == ONE


def test_the_prompt_may_open_or_close_reasoning(driver):
    opened = parts_of(driver, TEMPLATES["qwen"], "So</think>Yes", "x<think>\n")
    assert opened == [("reasoning", "So"), ("content", "Yes")]
    assert parts_of(driver, TEMPLATES["qwen"], "<think>a", "</think>\n\n") == [("content", "<think>a")]


@pytest.mark.long
@pytest.mark.parametrize(
    ("name", "text"),
    [
        ("Qwen-Qwen2.5-7B-Instruct", QWEN),
        ("Qwen-Qwen3-0.6B", f"<think></think>{QWEN}"),
        ("Qwen-QwQ-32B", QWEN),
        ("NousResearch-Hermes-3-Llama-3.1-8B-tool_use", QWEN),
        ("ibm-granite-granite-4.0", QWEN),
        ("meta-llama-Llama-3.1-8B-Instruct", LLAMA),
        ("meta-llama-Llama-3.2-3B-Instruct", LLAMA),
        ("meta-llama-Llama-3.3-70B-Instruct", LLAMA),
        ("mistralai-Mistral-Nemo-Instruct-2407", MISTRAL_LIST),
        ("Mistral-Small-3.2-24B-Instruct-2506", MISTRAL),
        ("mistralai-Ministral-3-14B-Reasoning-2512", f"[THINK][/THINK]{MISTRAL}"),
        ("unsloth-mistral-Devstral-Small-2507", MISTRAL),
        ("Qwen3-Coder", None),
        ("GLM-4.6", None),
        ("google-gemma-2-2b-it", None),
        ("CohereForAI-c4ai-command-r7b-12-2024-tool_use", None),
    ],
)
def test_published_templates_tell_their_form(driver, name, text):
    template = (llama_cpp() / "models" / "templates" / f"{name}.jinja").read_text()
    if text:
        assert parts_of(driver, template, text) == TWO
    else:
        assert not driver("parse", template=template, text="", prompt="", tools=TOOLS)["has_calls"]
