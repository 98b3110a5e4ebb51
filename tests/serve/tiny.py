"""A tiny tokenizer, models with random or scripted answers, and chat templates in each form of tool calls."""

import functools
import itertools
import json

import numpy as np
from llm.model_files import TINY_CONFIG, random_weights, write_folder
from tokenizers import Tokenizer, decoders, models, pre_tokenizers, trainers

CONTROL = ["<end>", "<turn>", "[TOOL_CALLS]", "[ARGS]", "[THINK]", "[/THINK]", "<|python_tag|>"]
END = 0
ADDED = ["<think>", "</think>", "<tool_call>", "</tool_call>"]
CORPUS = [
    json.dumps(value, indent=indent, ensure_ascii=escaped)
    for value in [{"name": "Zoë 😀 中文", "age": 42, "tags": ["a\nb", 'say "so"', True, None], "x": [{}, [], -1.5e-7]}]
    for indent in (None, 2)
    for escaped in (False, True)
] + ["A rather long run of plain characters, and <b>a tag</b>"]


@functools.cache
def trained():
    """Its merges cross quotes, brackets and characters, as real ones do."""
    tokenizer = Tokenizer(models.BPE())
    tokenizer.pre_tokenizer = pre_tokenizers.ByteLevel(add_prefix_space=False, use_regex=False)
    tokenizer.decoder = decoders.ByteLevel()
    alphabet = pre_tokenizers.ByteLevel.alphabet()
    trainer = trainers.BpeTrainer(
        vocab_size=420, special_tokens=CONTROL, initial_alphabet=alphabet, show_progress=False
    )
    tokenizer.train_from_iterator(CORPUS, trainer)
    tokenizer.add_tokens(ADDED)
    return tokenizer.to_str()


def new_tokenizer():
    return Tokenizer.from_str(trained())


def id_of(text):
    (token,) = new_tokenizer().encode(text).ids
    return token


def template(calls, reasoning="", answer_start=""):
    """`calls` lays out `message.tool_calls`."""
    return (
        "{% if tools %}<turn>tools {{ tools | tojson }}<end>{% endif %}"
        "{% for message in messages %}<turn>{{ message.role }} speaks:\n" + reasoning + "{{ message.content }}"
        "{% if message.tool_calls %}" + calls + "{% endif %}<end>{% endfor %}"
        "<turn>assistant speaks:\n" + answer_start
    )


def each_call(text, between=""):
    return (
        "{% for call in message.tool_calls %}{% set name = call.function.name %}"
        "{% set arguments = call.function.arguments | tojson %}"
        "{% if not loop.first %}" + between + "{% endif %}" + text + "{% endfor %}"
    )


def reasoned(start, end):
    return "{% if message.reasoning_content %}" + start + "{{ message.reasoning_content }}" + end + "{% endif %}"


SHORT_ID = "{% if call.id | length != 9 %}{{ raise_exception('an id has 9 characters') }}{% endif %}"
OBJECT = '{"name": "{{ name }}", "arguments": {{ arguments }}}'
TEMPLATES = {
    "qwen": template(
        each_call(f"<tool_call>\n{OBJECT}\n</tool_call>"),
        reasoned("<think>", "</think>"),
        "{% if enable_thinking is false %}<think>\n\n</think>\n\n{% elif enable_thinking %}<think>\n\n{% endif %}",
    ),
    "llama": template(each_call(OBJECT.replace('"arguments"', '"parameters"'))),
    "mistral-list": template("[TOOL_CALLS][" + each_call(SHORT_ID + OBJECT, ", ") + "]"),
    "mistral": template(
        each_call(SHORT_ID + "[TOOL_CALLS]{{ name }}[ARGS]{{ arguments }}"), reasoned("[THINK]", "[/THINK]")
    ),
    "other": template(each_call("<function={{ name }}>{{ arguments }}</function>")),
}


def write_model(path, form="qwen", scripts=(), **changes):
    """A random model; or one that follows each token of a script with the next, and the last with the end.

    Every part of a script becomes a token, and none may be in two scripts. A small bias picks the first."""
    tokenizer = new_tokenizer()
    tokenizer.add_tokens([part for script in scripts for part in script if part not in CONTROL])
    size = tokenizer.get_vocab_size()
    # Models often have more logits than their tokenizers have tokens.
    config = TINY_CONFIG | {"vocab_size": size + 5, "eos_token_id": END, "max_position_embeddings": 2048} | changes
    weights = random_weights(config)
    if scripts:
        embedding, head = weights["model.embed_tokens.weight"], weights["lm_head.weight"]
        for name in weights:
            weights[name][:] = name.endswith("norm.weight")
        embedding[:, 0] = 1
        ids = [[*map(tokenizer.token_to_id, script), END] for script in scripts]
        steps = [step for script in ids for step in itertools.pairwise(script)]
        for column, (token, following) in enumerate(steps, 1):
            embedding[token] = np.eye(config["hidden_size"])[column]
            head[following, column] = 10
    write_folder(path, config, weights)
    tokenizer.save(str(path / "tokenizer.json"))
    (path / "tokenizer_config.json").write_text(json.dumps({"eos_token": "<end>", "chat_template": TEMPLATES[form]}))
    return path, tokenizer
