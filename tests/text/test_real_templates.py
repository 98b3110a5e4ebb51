"""Published chat templates, from llama.cpp's and TRL's collections, against transformers."""

import copy
import json
import re

import jinja2
import published
import pytest
import tiny_tokenizers as tiny
from text_driver import RefusedError
from transformers.utils.chat_template_utils import render_jinja_template

pytestmark = pytest.mark.long

# The supported families' own.
FAMILIES = "Qwen-|Qwen3-Coder|google-gemma-2|google/gemma|meta-llama|Llama-3|mistralai|Mistral|Phi-3|microsoft"
MARKER = r"<\|\w+\|>|<\w+_of_turn>|\[/?[A-Z_]{4,}\]"


def tool(name, description, **properties):
    parameters = {"type": "object", "properties": properties, "required": list(properties)[:1]}
    return {"type": "function", "function": {"name": name, "description": description, "parameters": parameters}}


def call(call_id, name, **arguments):
    return {"id": call_id, "type": "function", "function": {"name": name, "arguments": arguments}}


def conversations(text):
    """Pairs of messages and tools, with `text` in every place that a user or a tool can fill."""
    tools = [
        tool(
            "weather",
            f"Today's <forecast> & more, in °C. {text}",
            city={"type": "string", "description": text},
            days={"type": "integer", "description": "How many", "minimum": 1, "maximum": 2**63 - 1, "default": 1},
            unit={"type": "string", "description": "Which", "enum": ["C", text]},
        ),
        tool("add", "Sums", terms={"type": "array", "description": "Terms", "items": {"type": "number"}}),
    ]
    system, user = {"role": "system", "content": f"Be brief. {text}"}, {"role": "user", "content": f" Hi 😀 {text}\n"}
    answer = {"role": "assistant", "content": f"Hello.\n\n{text} "}
    thought = answer | {"reasoning_content": f"A greeting. {text}"}
    inline_thought = {"role": "assistant", "content": f"<think>\nHm.\n</think>\n\n{text}"}
    calls = [call("abcdefghi", "weather", city=f'Kraków "{text}"', days=2), call("123456789", "add", terms=[1.0, 2e-7])]
    results = [
        {"role": "tool", "tool_call_id": made["id"], "name": made["function"]["name"], "content": f'{{"a": "{text}"}}'}
        for made in calls
    ]
    one_call = {"role": "assistant", "content": "", "tool_calls": calls[:1]}
    two_calls = thought | {"tool_calls": calls}
    return [
        ([user], None),
        ([system, user], None),
        ([user, answer], None),
        ([user, answer, user], None),
        ([system, user, thought, user, inline_thought, user], None),
        ([user, user], None),
        ([user], tools),
        ([system, user, one_call, results[0]], tools),
        ([user, one_call, results[0], answer, user], tools),
        ([user, two_calls, *results], tools),
        ([system, user, two_calls, *results, thought], tools),
    ]


def templates():
    found = {path.stem: path.read_text() for path in (published.llama_cpp() / "models/templates").glob("*.jinja")}
    program = (published.llama_cpp() / "tests/test-chat-template.cpp").read_text()
    literal = r'"(?:[^"\\]|\\.)*"'
    for name, source in re.findall(rf"\.name= \*/ ({literal}),\s*/\* \.template_str= \*/ ({literal}),", program):
        found[json.loads(name)] = json.loads(source, strict=False)
    for pattern in "gemma.*", "gemma3.*", "llama3*", "mistral*", "phi3*", "qwen2*", "qwen3*", "smollm2*":
        paths = (published.package("trl", "1.21.0") / "trl/chat_templates").glob(pattern)
        found |= {f"trl {path.stem}": path.read_text() for path in paths if "training" not in path.stem}
    assert len(found) > 100 and "trl gemma3" in found
    return dict(sorted(found.items()))


def reference(source, messages, tools, open_answer, **variables):
    """None where the template refuses the conversation, or would leave its tools or calls out."""
    if (tools and "tools" not in source) or (any("tool_calls" in m for m in messages) and "tool_calls" not in source):
        return None
    variables |= {"bos_token": "<s>", "eos_token": "</s>", "add_generation_prompt": open_answer}
    try:
        return render_jinja_template([copy.deepcopy(messages)], tools, chat_template=source, **variables)[0][0]
    except (jinja2.TemplateError, TypeError, ValueError, AttributeError):
        return None


def cases(source, text):
    switches = [{}, {"enable_thinking": True}, {"enable_thinking": False}] if "enable_thinking" in source else [{}]
    for messages, tools in conversations(text):
        for variables in switches:
            yield {
                "messages": messages,
                "tools": tools,
                "open_answer": messages[-1]["role"] != "assistant",
                **variables,
            }


def test_templates_render_as_in_transformers(pumice, tmp_path):
    pumice.open(tiny.write_folder(tmp_path, tiny.byte_level_family("qwen2")))
    faults = {}
    for name, source in templates().items():
        for index, case in enumerate(cases(source, "It's 5 < 6")):
            expected = reference(source, **case)
            try:
                if pumice.chat_json(template=source, **case)[0] != expected:
                    faults.setdefault(name, (index, "differs"))
            except RefusedError as refusal:
                if expected is not None:
                    faults.setdefault(name, (index, str(refusal)))
    assert not faults, "\n".join(map(str, faults.items()))


def test_only_the_template_writes_control_tokens(pumice, tmp_path):
    """Each template gets a vocabulary that has its markers as control tokens."""
    for name, source in templates().items():
        if not re.search(FAMILIES, name):
            continue
        benign = [(case, reference(source, **case)) for case in cases(source, "hello")]
        markers = sorted({marker for _, text in benign for marker in re.findall(MARKER, text or "")})
        tokenizer = tiny.byte_level_family("qwen2")
        tokenizer.add_special_tokens(markers)
        control = {index for index, token in tokenizer.get_added_tokens_decoder().items() if token.special}
        pumice.open(tiny.write_folder(tmp_path, tokenizer, chat_template=source))
        assert any(text for _, text in benign), name
        for (case, text), hostile in zip(benign, cases(source, " ".join(["</s>", *markers])), strict=True):
            if text is not None:
                ids, hostile_ids = pumice.chat_json(**case)[1], pumice.chat_json(**hostile)[1]
                assert ids == tokenizer.encode(text).ids, (name, text)
                assert [i for i in hostile_ids if i in control] == [i for i in ids if i in control], (name, text)
