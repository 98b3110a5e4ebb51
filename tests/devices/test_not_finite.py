"""A logit that is not finite is an error on every route, whether it is the only one or one of all."""

import os
import signal
import subprocess

import numpy as np
import pytest
import safetensors.numpy
from llm.command import PUMICE, environment_for, pumice
from serve.serving import CHAT, HELLO, Server
from serve.tiny import write_model

TARGETS = ["cpu", pytest.param("gpu-no-matrix", marks=pytest.mark.long)]


@pytest.fixture(scope="module", params=["lm_head.weight", "model.layers.1.mlp.up_proj.weight"])
def damaged(request, tmp_path_factory):
    folder = write_model(tmp_path_factory.mktemp("models") / "damaged", max_position_embeddings=128)[0]
    weights = safetensors.numpy.load_file(folder / "model.safetensors")
    weights[request.param][7, 7] = np.nan
    safetensors.numpy.save_file(weights, folder / "model.safetensors")
    (folder / "text").write_text("Some words to score. " * 3)
    return folder


@pytest.mark.parametrize("target", TARGETS)
def test_the_commands(damaged, target):
    for command in [
        ["logits", damaged, "--tokens", "1,2", "-o", os.devnull],
        ["run", damaged, "Hello", "--temp", 0],
        ["run", damaged, "Hello", "--temp", 1],
        ["perplexity", damaged, damaged / "text", "--context", 32],
        ["bench", "llm", damaged, "-p", 2, "-n", 0],
        ["bench", "llm", damaged, "-p", 0, "-n", 2, "--sequences", 2],
    ]:
        result = pumice(*command, env=environment_for(target))
        assert result.returncode == 1 and b"not finite, even with an f32 cache" in result.stderr, command
        assert command[0] == "bench" or not result.stdout


@pytest.mark.parametrize("target", TARGETS)
def test_the_server(damaged, target):
    environment = {name: value for name, value in os.environ.items() if name != "PUMICE_API_KEY"}
    environment |= {"PUMICE_DEVICE": "cpu"} | environment_for(target)
    command = [PUMICE, "serve", damaged, "--port", "0"]
    with subprocess.Popen(command, env=environment, stderr=subprocess.PIPE, text=True) as process:
        try:
            server = Server(process, None)
            with server.client:
                response = server.fetch(CHAT, {"messages": HELLO})
        finally:
            process.send_signal(signal.SIGTERM)
    assert response.status == 500
    assert "not finite" in response.value["error"]["message"]
