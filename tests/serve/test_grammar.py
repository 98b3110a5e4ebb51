"""Grammars: random texts that they allow must fit the schema, and texts that fit it must be allowed."""

import json
import random

import jsonschema
import pytest
from published import llama_cpp
from serve.driving import driver_for
from serve.schemas import CASES, INTEGER, MODELS, PERSON, STRING, Person
from serve.tiny import END, id_of, new_tokenizer

ANY_TEXT = 2
TOKENIZER = new_tokenizer()
CLOSING = [END, *map(id_of, '"]}')]


def ids_of(text):
    return [*TOKENIZER.encode(text).ids, END]


def allows(driver, schema, text, **options):
    reply = driver("follow", text=json.dumps(schema), ids=ids_of(text), **options)
    assert "refusal" not in reply, reply
    return reply["taken"] == len(ids_of(text))


def random_texts(driver, schema, count, closing=CLOSING):
    reply = driver("write", text=json.dumps(schema), count=count, most_tokens=600, closing=closing)
    texts = [text for text in reply["texts"] if text is not None]
    assert len(texts) > count / 2
    return texts


def check_random_texts(driver, schema, count, closing=CLOSING):
    validator = jsonschema.Draft202012Validator(schema, format_checker=jsonschema.Draft202012Validator.FORMAT_CHECKER)
    for text in random_texts(driver, schema, count, closing):
        value = json.loads(text)
        json.dumps(value, ensure_ascii=False, allow_nan=False).encode()  # no half of a surrogate pair, no infinity
        validator.validate(value)


@pytest.mark.parametrize("count", [30, pytest.param(2000, marks=pytest.mark.long)])
@pytest.mark.parametrize("name", CASES)
def test_what_is_allowed_is_valid(driver, name, count):
    check_random_texts(driver, CASES[name][0], count)


@pytest.mark.parametrize("model_class", MODELS)
def test_pydantic_reads_what_is_allowed(driver, model_class):
    for text in random_texts(driver, model_class.model_json_schema(), 30):
        model_class.model_validate_json(text)


@pytest.mark.parametrize("name", CASES)
def test_what_is_valid_is_allowed(driver, name):
    schema, values = CASES[name]
    for value in values:
        assert allows(driver, schema, json.dumps(value, ensure_ascii=False), checks_masks=True)
        assert allows(driver, schema, json.dumps(value, indent=4))
        assert allows(driver, schema, json.dumps(value, separators=",:"))


def test_bounds_are_exact(driver):
    generator = random.Random(1)
    for _ in range(20):
        least, most = sorted(generator.randint(-(10**width), 10**width) for width in generator.choices(range(17), k=2))
        for value in [least - 1, least, least + 1, most - 1, most, most + 1]:
            schema = INTEGER | {"minimum": least, "maximum": most}
            assert allows(driver, schema, str(value)) == (least <= value <= most)
    for text, fits in {"0.1": False, "0.10000000000001": True, "0.3": True, "0.30000000000001": False}.items():
        assert allows(driver, {"type": "number", "exclusiveMinimum": 0.1, "maximum": 0.3}, text) == fits


@pytest.mark.parametrize(
    "text",
    [
        '"\\ud83d"',
        '"\\ude00"',
        '"\\u0000"',
        '"\n"',
        '"\\x"',
        '"<end>',
        "01",
        "1.",
        "-",
        "[1,]",
        "{,}",
        "  1",
        "1 ",
        "",
        "[\n\n\n]",
        "[\n" + " " * 33 + "]",
        "1e999",
        "[TOOL_CALLS]",
        '"[ARGS]"',
    ],
)
def test_bad_json_and_endless_space_are_not_allowed(driver, text):
    assert not allows(driver, True, text)


def test_long_and_deep_texts_outlast_the_memory_of_states(driver):
    schema = {"items": STRING | {"maxLength": 3000}}
    assert allows(driver, schema, json.dumps(["é" * 3000], ensure_ascii=False))
    assert not allows(driver, schema, json.dumps(["é" * 3001], ensure_ascii=False))
    assert allows(driver, True, "[" * 2000 + "]" * 2000)


def test_any_text_avoids_its_marker(driver):
    for text, is_allowed in {"<a <ab <aa é": True, "x<a<aab": False, "<aab": False, "[ARGS]": False}.items():
        reply = driver("follow", kind=ANY_TEXT, text="<aab", ids=ids_of(text), checks_masks=True)
        assert (reply["taken"] == len(ids_of(text))) == is_allowed


def nested(depth):
    return {"items": nested(depth - 1)} if depth else True


@pytest.mark.parametrize(
    ("schema", "message"),
    [
        *[
            ({"properties": {"inner": {keyword: value}}}, f"inner: the keyword '{keyword}' is not supported")
            for keyword, value in {
                "not": {},
                "if": {},
                "contains": {},
                "uniqueItems": True,
                "multipleOf": 2,
                "minProperties": 1,
                "patternProperties": {},
                "dependentRequired": {},
                "unevaluatedProperties": False,
            }.items()
        ],
        ({"allOf": [INTEGER, STRING]}, "'allOf'"),
        ({"oneOf": [INTEGER, {"type": "number"}]}, "'oneOf'"),
        ({"oneOf": [{"const": 1}, {"const": 1.0}]}, "'oneOf'"),
        ({"anyOf": [{"minimum": 1}], "minimum": 2}, "'minimum'"),
        ({"anyOf": [{"properties": {"a": True}}], "additionalProperties": False}, "'additionalProperties'"),
        ({"enum": ["long"], "maxLength": 2}, "'maxLength'"),
        ({"format": "json-pointer"}, "'json-pointer'"),
        ({"pattern": "a", "maxLength": 2}, "'pattern'"),
        *[
            ({"pattern": bad}, "'pattern'")
            for bad in ["(?=a)", r"(a)\1", "a$b", "[a", "(a", "a)", "a{2,1}", "\\", "**"]
        ],
        ({"$ref": "other.json"}, "'$ref'"),
        ({"$ref": "#/$defs/none"}, "'$ref'"),
        ({"type": "text"}, "'type'"),
        ({"minLength": -1}, "'minLength'"),
        ({"items": [INTEGER]}, "'items'"),
        ({"required": [1]}, "'required'"),
        (3, "must be an object"),
        (False, "no output fits"),
        (INTEGER | {"minimum": 0.1, "maximum": 0.9}, "no output fits"),
        ({"properties": {"self": {"$ref": "#"}}, "required": ["self"]}, "no output fits"),
        (nested(200), "nested over 128"),
        ({"enum": list(range(10001))}, "over 10000"),
        ({"anyOf": [{"minimum": bound} for bound in range(2000)]}, "too large"),
        ({"pattern": "^((a?){1000}){1000}$"}, "too many ways"),
    ],
)
def test_refusals_name_their_cause(driver, schema, message):
    assert message in driver("follow", text=json.dumps(schema), ids=ids_of('"a"'))["refusal"]


def test_every_allocation_may_fail(driver):
    schema = {"properties": {"a": {"$ref": "#/$defs/a"}}, "$defs": {"a": {"pattern": "^[a-c]+$"}}}
    reply = driver("starve", text=json.dumps(schema), ids=ids_of('{"a": "b"}'))
    assert reply["failures"] > 30 and reply["taken"] == len(ids_of('{"a": "b"}'))


@pytest.mark.long
@pytest.mark.parametrize("vocabulary", ["qwen2", "llama-bpe", "llama-spm"])
def test_published_vocabularies(vocabulary):
    schema = Person.model_json_schema()
    with driver_for(llama_cpp() / "models" / f"ggml-vocab-{vocabulary}.gguf") as driver:
        ids = driver("encode", text=json.dumps(PERSON, indent=2, ensure_ascii=False))["ids"]
        assert driver("follow", text=json.dumps(schema), ids=ids, checks_masks=True)["taken"] == len(ids)
        check_random_texts(driver, {"items": STRING | {"maxLength": 30}, "maxItems": 3}, 30, closing=[])
