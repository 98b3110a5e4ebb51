"""Small seeded models of every family, made by transformers, and converted to GGUF by llama.cpp's own converter."""

import contextlib
import copy
import importlib
import json
import sys
from dataclasses import dataclass, field

import numpy as np
import torch
import transformers
from llm.model_files import TINY_CONFIG
from published import llama_cpp

SIZES = {key: value for key, value in TINY_CONFIG.items() if key not in ("model_type", "rms_norm_eps")}
SIZES |= {"pad_token_id": 0, "eos_token_id": 1}


@dataclass
class Case:
    """Settings are spelled as in published files, and leave out what they can, so that the defaults count."""

    model_type: str
    settings: dict = field(default_factory=dict)
    mistakes: list = field(default_factory=list)  # changes to the settings that the comparison must notice
    lost_in_gguf: dict | None = field(default_factory=dict)  # what the converter forgets; None if it has no such file

    def config(self, change=None):
        settings = SIZES | self.settings | (change or {})
        if self.model_type != "gemma3":
            return {"model_type": self.model_type} | settings
        vision = {"hidden_size": 8, "intermediate_size": 8, "num_hidden_layers": 1, "num_attention_heads": 1}
        return {"model_type": "gemma3", "text_config": settings, "vision_config": vision}


def scaled(model_type, scaling, mistakes=({},), lost_in_gguf=(), **settings):
    """A case of RoPE scaling, whose mistakes are changes to the scaling. The first is to have none."""
    wrong = [{"rope_scaling": scaling | mistake if mistake else None} for mistake in mistakes]
    lost = None if lost_in_gguf is None else {}
    return Case(model_type, {"rope_theta": 500, "rope_scaling": scaling} | settings, wrong, lost)


def longrope(pairs, name="longrope"):
    short, long = np.linspace(1, 2, pairs).tolist(), np.linspace(1.5, 8, pairs).tolist()
    return {"type": name, "short_factor": short, "long_factor": long}


STRETCH = {"factor": 8.0, "original_max_position_embeddings": 32}
YARN = {"rope_type": "yarn"} | STRETCH
WINDOW = {"sliding_window": 8}
WIDER = {"sliding_window": 9}
NO_WINDOW = {"sliding_window": None}
QWEN_WINDOW = WINDOW | {"use_sliding_window": True}
ALTERNATING = {"layer_types": ["sliding_attention", "full_attention"]}
QWEN_EXPERTS = {"num_experts": 16, "num_experts_per_tok": 4, "moe_intermediate_size": 32}
GEMMA = WINDOW | {"head_dim": 32, "query_pre_attn_scalar": 32}
GEMMA3 = GEMMA | {"num_hidden_layers": 7, "rope_scaling": {"rope_type": "linear", "factor": 8.0}}
LARGEST_GEMMA = GEMMA | {"query_pre_attn_scalar": 16}
PHI3 = {"hidden_size": 192, "num_attention_heads": 2, "original_max_position_embeddings": 32}

CASES = {
    "llama 2": Case("llama", {"num_key_value_heads": None}),
    "code llama": Case("llama", {"rope_theta": 1e6}, [{"rope_theta": 1e4}]),
    "smollm2": Case("llama", {"tie_word_embeddings": True, "rope_interleaved": False, "rope_theta": 1e5}),
    "llama with biases": Case("llama", {"attention_bias": True, "mlp_bias": True}),
    "llama with relu": Case("llama", {"hidden_act": "relu"}, [{"hidden_act": "silu"}], {"hidden_act": "silu"}),
    "llama 3": scaled("llama", {"rope_type": "llama3", "low_freq_factor": 1.0, "high_freq_factor": 4.0} | STRETCH),
    "linear": scaled("llama", {"type": "linear", "factor": 8.0}),
    "yarn": scaled("qwen2", YARN, [{}, {"attention_factor": 1.0}, {"truncate": False}]),
    "yarn with its own blend": scaled(
        "llama",
        YARN | {"beta_fast": 4.0, "beta_slow": 0.5, "truncate": False, "attention_factor": 1.4},
        [{"beta_fast": 32.0}, {"beta_slow": 1.0}, {"truncate": True}, {"attention_factor": None}],
    ),
    "yarn with mscale": scaled("llama", YARN | {"mscale": 2.0, "mscale_all_dim": 0.5}, [{"mscale": None}], None),
    "longrope": scaled("phi3", longrope(48), [{}, {"attention_factor": 1.0}], **PHI3),
    "partial longrope": scaled("phi3", longrope(36), partial_rotary_factor=0.75, tie_word_embeddings=True, **PHI3),
    "longrope as su": scaled("phi3", longrope(48, "su"), **PHI3),
    "mistral": Case("mistral", WINDOW | {"head_dim": 32}, [WIDER], NO_WINDOW),
    "mistral without a window": Case("mistral", NO_WINDOW),
    "mistral with layer types": Case("mistral", WINDOW | ALTERNATING | {"head_dim": 16}, [WIDER], None),
    "mixtral": Case("mixtral", {}, [{"num_experts_per_tok": 3}, {"rope_theta": 1e4}]),
    "qwen2": Case("qwen2", WINDOW | {"max_window_layers": 0, "tie_word_embeddings": True}, [QWEN_WINDOW]),
    "qwen2 with a window": Case(
        "qwen2", QWEN_WINDOW | {"max_window_layers": 1}, [{"max_window_layers": 0}, WIDER], NO_WINDOW
    ),
    "qwen3": Case("qwen3", {"rope_theta": 1e6}),
    "qwen3 with layer types": Case(
        "qwen3", QWEN_WINDOW | ALTERNATING | {"head_dim": 16, "attention_bias": True}, [WIDER], None
    ),
    "qwen3 moe": Case("qwen3_moe", QWEN_EXPERTS | {"norm_topk_prob": True}, [{"norm_topk_prob": False}]),
    "qwen3 moe unnormalised": Case("qwen3_moe", QWEN_EXPERTS | QWEN_WINDOW, [WIDER], None),
    "gemma": Case("gemma", {"hidden_act": "gelu", "num_key_value_heads": 1}, [{"hidden_act": "silu"}]),
    "gemma 2": Case(
        "gemma2",
        GEMMA | {"attn_logit_softcapping": 2.0, "final_logit_softcapping": 3.0},
        [WIDER, {"attn_logit_softcapping": None}, {"final_logit_softcapping": None}],
    ),
    "gemma 2 by its defaults": Case("gemma2", WINDOW, [{"final_logit_softcapping": None}]),
    "gemma 2 of 46 layers": Case("gemma2", LARGEST_GEMMA | {"num_hidden_layers": 46}, [GEMMA]),
    "gemma 3": Case(
        "gemma3_text",
        GEMMA3,
        [WIDER, {"sliding_window_pattern": 5}, {"rope_local_base_freq": 1e6}, {"rope_scaling": None}],
    ),
    "gemma 3 with its own bases": Case(
        "gemma3_text", GEMMA3 | {"rope_theta": 500, "rope_local_base_freq": 20}, [{"rope_local_base_freq": 1e4}]
    ),
    "gemma 3 with its own period": Case("gemma3_text", GEMMA | {"sliding_window_pattern": 2}, [WIDER], None),
    "gemma 3 of 62 layers": Case("gemma3_text", LARGEST_GEMMA | {"num_hidden_layers": 62}, [GEMMA]),
    "gemma 3 that also sees": Case("gemma3", GEMMA3, [WIDER]),
    "phi 2": Case(
        "phi",
        {"hidden_size": 160, "intermediate_size": 640, "num_attention_heads": 2, "partial_rotary_factor": 0.4},
        [{"partial_rotary_factor": 0.5}],
    ),
    "phi 3": Case("phi3", WINDOW | {"auto_map": {"AutoModelForCausalLM": "modeling_phi3.Phi3ForCausalLM"}}, [WIDER]),
}


def seeded_model(config):
    """Its weights make attention and routing selective, so that a wrong position, head or expert shows."""
    settings = copy.deepcopy(config)
    has_types = settings["model_type"] == "mistral" and "layer_types" in settings  # as AutoConfig reads such a file
    settings = transformers.CONFIG_MAPPING["ministral" if has_types else settings["model_type"]].from_dict(settings)
    model = transformers.AutoModelForCausalLM.from_config(settings, attn_implementation="eager", dtype=torch.float32)
    torch.manual_seed(0)
    for name, values in model.named_parameters():
        if values.ndim > 1:
            values.data.normal_(0, values.shape[-1] ** -0.5)
        elif name.endswith("bias") or config["model_type"].startswith("gemma"):
            values.data.uniform_(-0.5, 0.5)
        else:
            values.data.uniform_(0.5, 1.5)
    return model.eval()


BUNDLED_GGUF = {}


@contextlib.contextmanager
def converter():
    """It needs the gguf package that lies beside it, and other tests need the installed one."""

    def take_loaded():
        return {name: sys.modules.pop(name) for name in list(sys.modules) if name.split(".")[0] == "gguf"}

    source = llama_cpp()
    installed, path = take_loaded(), sys.path.copy()
    sys.modules |= BUNDLED_GGUF
    sys.path[:0] = [str(source), str(source / "gguf-py")]
    try:
        yield importlib.import_module("conversion"), importlib.import_module("gguf")
    finally:
        BUNDLED_GGUF.update(take_loaded())
        sys.modules |= installed
        sys.path[:] = path


def convert(folder, path, kind="ALL_F32", **options):
    """Converts the weights and the settings to GGUF, and leaves the tokenizer out."""
    (name,) = json.loads((folder / "config.json").read_text())["architectures"]
    with converter() as (conversion, gguf):
        job = conversion.get_model_class(name)(folder, gguf.LlamaFileType[kind], path, **options)
        job.set_vocab = lambda: job.gguf_writer.add_tokenizer_model("none")
        job.write()
    return path
