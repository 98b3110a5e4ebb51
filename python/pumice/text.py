"""Tokenizers and chat templates."""

import functools
import json
from collections.abc import Mapping, Sequence
from typing import Any, TypeAlias, TypedDict, Unpack

import numpy as np
from numpy.typing import ArrayLike, NDArray

from ._handles import Handle, Resource
from ._library import CData, StrPath, contiguous, desc, fetch, ffi, lib, string, text, view
from .errors import ArgumentError
from .hub import download

Messages: TypeAlias = str | Sequence[Mapping[str, Any]]


class ChatOptions(TypedDict, total=False):
    """How a conversation is laid out. Messages and tools have the form that OpenAI's clients and transformers use."""

    tools: Sequence[Mapping[str, Any]]
    variables: Mapping[str, Any]  # for the template, such as enable_thinking
    chat_template: str
    add_generation_prompt: bool


def refuse_unknown(options: Mapping[str, object], known: type) -> None:
    for name in options.keys() - known.__annotations__.keys():
        raise TypeError(f"there is no option {name!r}; the options are {', '.join(known.__annotations__)}")


def c_tokens(tokens: ArrayLike) -> tuple[CData, int]:
    ids = contiguous(tokens, np.int32)
    if ids.ndim != 1:
        raise ArgumentError(f"tokens are one sequence of ids, and these have the shape {ids.shape}")
    return ffi.from_buffer("int32_t[]", ids), len(ids)


def _take_tokens(tokens: CData) -> NDArray[np.int32]:
    return view(ffi.gc(tokens.ids, lib.pumice_free), tokens.count, np.int32)


def _take_text(result: CData) -> str:
    return text(ffi.gc(result.bytes, lib.pumice_free), result.size)


def _chat_desc(messages: Messages, options: ChatOptions) -> CData:
    refuse_unknown(options, ChatOptions)
    tools, variables = options.get("tools"), options.get("variables")
    return desc(
        "chat_desc",
        messages_json=json.dumps([{"role": "user", "content": messages}] if isinstance(messages, str) else messages),
        tools_json=json.dumps(tools) if tools else None,
        variables_json=json.dumps(variables) if variables else None,
        chat_template=options.get("chat_template"),
        no_answer_start=not options.get("add_generation_prompt", True),
    )


class Tokenizer(Resource):
    """The tokenizer of a GGUF file, a Hugging Face folder or a hub name. It needs no device."""

    def __init__(self, model: StrPath) -> None:
        pointer = fetch(lib.pumice_tokenizer_open, string(download(model, weights=False)))
        self._handle = Handle(pointer, lib.pumice_tokenizer_close)
        info = lib.pumice_tokenizer_get_info(pointer)
        self.vocab_size: int = info.tokens
        self.chat_template: str | None = text(info.chat_template) if info.chat_template else None

    @functools.cached_property
    def _index(self) -> Handle:
        pointer = fetch(lib.pumice_token_index_create, self._handle.pointer)
        return Handle(pointer, lib.pumice_token_index_destroy, self._handle)

    def encode(self, text: str, *, start_token: bool = True, control_tokens: bool = False) -> NDArray[np.int32]:
        """Control tokens that the text spells out stay text, unless `control_tokens` is set."""
        encoded = text.encode()
        options = desc("tokenize_desc", no_start_token=not start_token, control_tokens=control_tokens)
        return _take_tokens(fetch(lib.pumice_tokenize, self._handle.pointer, encoded, len(encoded), options))

    def decode(self, tokens: ArrayLike, *, control_tokens: bool = False) -> str:
        """Control tokens are dropped, unless `control_tokens` is set."""
        options = desc("detokenize_desc", control_tokens=control_tokens)
        return _take_text(fetch(lib.pumice_detokenize, self._handle.pointer, *c_tokens(tokens), options))

    def encode_chat(self, messages: Messages, **options: Unpack[ChatOptions]) -> NDArray[np.int32]:
        """A string stands for one message from the user."""
        return _take_tokens(fetch(lib.pumice_tokenize_chat, self._handle.pointer, _chat_desc(messages, options)))

    def render_chat(self, messages: Messages, **options: Unpack[ChatOptions]) -> str:
        """The same as text, for reading."""
        return _take_text(fetch(lib.pumice_render_chat, self._handle.pointer, _chat_desc(messages, options)))
