"""What each fuzz target starts from, taken from the other tests. As a script, it writes TARGET's seeds into FOLDER."""

# ruff: noqa: E402
import io
import json
import re
import subprocess
import sys
import tempfile
from pathlib import Path

import numpy as np
from safetensors.numpy import save as save_safetensors

TESTS = Path(__file__).parents[1]
sys.path += [str(TESTS / folder) for folder in ("", "circuit", "serve", "text", "wgsl")]

import hwc
import runners
import schemas
import templates
import test_against_wgpu
import test_circuit_command
import test_hwc_files
import test_matrices
import test_refusals
import tiny_tokenizers as tiny
from checkpoint.cmf import write_cmf
from llm.model_files import TINY_CONFIG, Type, write_gguf

TARGETS = {}


def target(function):
    TARGETS[function.__name__] = function
    return function


def written(write, *arguments, **options):
    with tempfile.TemporaryDirectory() as folder:
        write(Path(folder, "seed"), *arguments, **options)
        return Path(folder, "seed").read_bytes()


def compact(value):
    return json.dumps(value, separators=(",", ":"), ensure_ascii=False)


# Small tensors, so that most mutations fall in a header.
WEIGHTS = {
    "model.embed_tokens.weight": np.ones((2, 32), np.float32),
    "lm_head.weight": np.ones((1, 64), np.float32),
    "model.norm.weight": np.ones(3, np.float32),
}


@target
def gguf():
    arrays = {"general.tags": ["tiny", "random"], "general.sizes": [1, 2], "general.nested": [[1.5], [2.5]]}
    split = {"split.count": 2, "split.no": 0, "general.alignment": 64}
    for kind, settings in (Type.Q5_1, arrays), (Type.BF16, split), (Type.Q8_0, {}):
        yield written(write_gguf, TINY_CONFIG, WEIGHTS, kind, settings)
    yield written(write_gguf, TINY_CONFIG, {"lm_head.weight": np.ones((1, 256), np.float32)}, Type.Q4_K)


@target
def safetensors():
    yield save_safetensors(WEIGHTS, {"format": "pt"})
    yield save_safetensors({"a": np.ones((), np.float16), "b": np.ones((0, 2), np.float32), "c": np.ones(3, np.int8)})


@target
def cmf():
    weights = WEIGHTS | {"model.layers.0.mlp.down_proj.weight": np.ones((3, 5), np.float32)}
    arch = {"yarn": {"factor": 4, "original_max_position_embeddings": 32}, "hidden_act": "silu"}
    header = {"tokenizer_config": {"chat_template": "a", "eos_token_ids": [1], "bos_token_id": 0}}
    for kind in "q4tp", "q4t", "q8_row", "f16":
        yield written(write_cmf, TINY_CONFIG, weights, kind, arch, header, b'{"a": 1}', hashed=kind == "f16")


@target
def npy():
    for array in np.ones((2, 3), np.float32), np.ones((), np.int64), np.ones((0,) + (1,) * 8, bool), np.eye(2).T[:, :1]:
        for version in (1, 0), (3, 0):
            np.lib.format.write_array(file := io.BytesIO(), array, version)
            yield file.getvalue()


def circuit_files():
    yield hwc.encode(test_hwc_files.TAGGED)
    yield from test_hwc_files.DAMAGED.values()
    for seed in range(6):
        yield hwc.encode(test_hwc_files.random_circuit(np.random.default_rng(seed)), 1 + seed % 3)


TARGETS["hwc"] = circuit_files


@target
def csv():
    return test_circuit_command.SPELLINGS


PIECES = ["<s>", "<unk>", "a", "b", "▁", "Ġ", "ab", "▁a", "<0x0A>", "</s>", "<|user|>"]
TEXT = "ab a\n SHE'LL 48151+6 e\u0301<s> 😀<|user|> b"


@target
def tokenizer():
    """With few pieces, so that most mutations land elsewhere."""
    config = {"bos_token": "<s>", "eos_token": {"content": "</s>"}, "eos_token_id": [9], "extra_special_tokens": ["b"]}
    config |= {"added_tokens_decoder": {"10": {"content": "<|user|>", "special": True, "lstrip": True}}}
    config |= {"chat_template": [{"name": "default", "template": "a"}]}
    for made in *map(tiny.byte_level_family, tiny.FAMILIES), *map(tiny.metaspace, ["legacy", "first", "always"]):
        description = json.loads(made.to_str())
        description["model"] |= {"vocab": {piece: PIECES.index(piece) for piece in PIECES}}
        description["model"] |= {"merges": ["a b", ["▁", "a"]]}
        description["added_tokens"] = description["added_tokens"][:1]
        yield "\f".join([compact(description), compact(config), TEXT])
    shared = {"tokens": PIECES, "token_type": [3, 2, 1, 1, 1, 1, 1, 1, 6, 3, 4], "eos_token_id": 9, "bos_token_id": 0}
    kinds = [{"model": "gpt2", "pre": pre, "merges": ["a b"]} for pre in tiny.FAMILIES]
    kinds += [{"model": "llama", "scores": [-1.5 * i for i in range(len(PIECES))], "add_space_prefix": True}]
    for kind in kinds:
        with tempfile.TemporaryDirectory() as folder:
            yield tiny.write_gguf(Path(folder), "a", "phi3", **shared, **kind).read_bytes() + TEXT.encode()


@target
def template():
    messages, options = templates.tool_use("ab e\u0301<s>")
    yield "\f".join([templates.WITH_TOOLS, "", compact(messages), compact(options["tools"])])
    yield from ("\f".join([source, "", compact(messages[:2])]) for source in templates.TEMPLATES.values())
    expressions = ["{{ [" + line.replace(" ; ", ", ") + "] }}" for line in templates.EXPRESSIONS.strip().splitlines()]
    variables = {name: value for name, value in templates.VARIABLES.items() if name != "messages"}
    for source in *templates.STATEMENTS, *expressions:
        used = {name: value for name, value in variables.items() if re.search(rf"\b{name}\b", source)}
        yield source + "\f" + compact(used)


@target
def schema():
    return [compact(schema) for schema, _ in schemas.CASES.values()]


@target
def request():
    hello = [{"role": "system", "content": "Be brief"}, {"role": "user", "content": [{"type": "text", "text": "Hi"}]}]
    called = {"id": "1", "type": "function", "function": {"name": "f", "arguments": '{"a": 1}'}}
    used = [
        *hello,
        {"role": "assistant", "tool_calls": [called]},
        {"role": "tool", "tool_call_id": "1", "content": "2"},
    ]
    tools = [{"type": "function", "function": {"name": "f", "strict": True, "parameters": {"required": ["a"]}}}]
    shape = {"type": "json_schema", "json_schema": {"name": "a", "schema": {"type": "integer"}}}
    bodies = [
        {"messages": hello, "stream": True, "stream_options": {"include_usage": True}, "reasoning_effort": "none"},
        {"messages": hello, "response_format": shape, "logprobs": True, "top_logprobs": 2, "max_tokens": 5},
        {"messages": used, "tools": tools, "tool_choice": "required", "parallel_tool_calls": False},
        {"messages": used, "tools": tools, "tool_choice": tools[0], "chat_template_kwargs": {"a": 1}},
        {"prompt": ["a", [1, 2]], "n": 2, "stop": ["\n"], "logit_bias": {"5": -100}, "seed": 1, "top_p": 0.5},
        {"prompt": "a", "temperature": 0.5, "top_k": 4, "min_p": 0.1, "presence_penalty": 1, "logprobs": 1},
    ]
    return map(compact, bodies)


@target
def answer():
    call = '<tool_call>\n{"name": "find", "arguments": {"a": ["}\\"", {}]}}\n</tool_call>'
    return [f"<think>\nSo\n</think>\n\nYes{call}\n{call}", call, f"So</think>{call} and <tool_call>{{"]


SMALL_KERNEL = """
struct Block { m: mat3x3f, v: vec3f, rest: array<vec2u> }
@group(1) @binding(2) var<storage, read_write> block: Block;
@group(0) @binding(0) var<uniform> scale: vec4f;
var<workgroup> shared_flags: array<bool, 4>;
@compute @keep_specials @workgroup_size(2, 3) fn main() { block.v = select(scale.xyz, vec3f(), shared_flags[1]); }
"""


def kernels():
    def alone(topic, name):
        """The kernel without the other tests of its file."""
        others = rf"(?ms)^(@[^\n]*\n)?fn test_(?!{name}\().*?^}}\n"
        return runners.with_entry(re.sub(others, "", test_against_wgpu.SOURCES[topic]), f"test_{name}")

    product = test_matrices.PRODUCT_BODY, test_matrices.PRODUCT_DECLARATIONS
    yield SMALL_KERNEL
    yield test_matrices.matrix_source((8, 8, 8), "f16", "f32", *product)
    yield runners.PRELUDE + test_against_wgpu.OVERRIDES.replace("gain: f32", "gain = 1.5")
    yield from (alone(*case) for case in test_against_wgpu.CASES)


@target
def wgsl():
    yield runners.PRELUDE + test_against_wgpu.ENTRY_POINTS
    yield from kernels()
    yield from (test_refusals.whole_program(text) for _, text in test_refusals.CASES)


@target
def spirv():
    def compile_kernel(path, source):
        path.write_text(source)
        subprocess.run([runners.program("wgsl_compile"), path, path], check=True, capture_output=True)

    return [written(compile_kernel, source) for source in list(kernels())[:4]]


def write_seeds(name, folder):
    folder.mkdir(parents=True, exist_ok=True)
    for index, seed in enumerate(TARGETS[name]()):
        (folder / f"seed-{index:03}").write_bytes(seed.encode() if isinstance(seed, str) else seed)
    return sorted(folder.glob("seed-*"))


if __name__ == "__main__":
    if sys.argv[1] not in TARGETS:
        sys.exit(f"the targets are {', '.join(TARGETS)}")
    write_seeds(sys.argv[1], Path(sys.argv[2]))
