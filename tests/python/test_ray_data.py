"""The Ray Data callables on a local cluster of two nodes, against one process."""

import os
import signal
from unittest import mock

import numpy as np
import pumice
import pytest
from sam2.scenes import Clip

# Ray reads these as it is imported. The first keeps every node on loopback.
os.environ |= {
    "RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER": "0",
    "RAY_USAGE_STATS_ENABLED": "0",
    "RAY_DATA_DISABLE_PROGRESS_BARS": "1",
    "RAY_enable_worker_prestart": "0",
}

import ray
from pumice.ray import Evaluate, Generate, Segment, Track
from ray.cluster_utils import Cluster


@pytest.fixture(scope="module", autouse=True)
def cluster(tmp_path_factory):
    """Each node claims a GPU, and a stand-in for nvidia-smi gives it the UUID in the file that this yields."""
    tools = tmp_path_factory.mktemp("tools")
    (tools / "nvidia-smi").write_text(f'#!/bin/sh\n[ "$1" = --id=0 ] && cat "{tools}/uuid"\n')
    (tools / "nvidia-smi").chmod(0o755)
    # Even with the dashboard and the statistics off, Ray's API server would ask the clouds' metadata services.
    with (
        mock.patch("ray._private.node.Node.start_api_server"),
        mock.patch.dict(os.environ, PATH=f"{tools}:{os.environ['PATH']}"),
    ):
        nodes = Cluster()
        try:
            for _ in range(2):
                nodes.add_node(node_ip_address="127.0.0.1", num_cpus=1, num_gpus=1, include_dashboard=False)
            ray.init(address=nodes.address, _node_ip_address="127.0.0.1")
            yield tools / "uuid"
        finally:
            ray.shutdown()
            nodes.shutdown()


def run(rows, callable_class, *arguments, workers=1, num_gpus=0, **options):
    dataset = ray.data.from_items(
        [{"id": index, **row} for index, row in enumerate(rows)], override_num_blocks=len(rows)
    )
    mapped = dataset.map_batches(
        callable_class,
        fn_constructor_args=arguments,
        fn_constructor_kwargs=options,
        compute=ray.data.ActorPoolStrategy(size=workers),
        num_cpus=1,
        num_gpus=num_gpus,
        batch_size=2,
    )
    return sorted(mapped.take_all(), key=lambda row: row["id"])


def test_generating_survives_a_killed_worker(model_path, tmp_path):
    class Mortal(Generate):
        def __call__(self, batch):
            (tmp_path / f"node-{ray.get_runtime_context().get_node_id()}").touch()
            answered = super().__call__(batch)
            if 7 in batch["id"] and not (tmp_path / "killed").exists():
                (tmp_path / "killed").touch()
                os.kill(os.getpid(), signal.SIGKILL)
            return answered

    prompts = [[{"role": "user", "content": "ab" * count}] for count in range(16)]
    settings = {"max_tokens": 8, "temperature": 0.8, "seed": 5}
    rows = run([{"prompt": prompt} for prompt in prompts], Mortal, model_path, workers=2, precision="f32", **settings)
    model = pumice.Model(model_path, precision="f32")
    assert [row["generated_text"] for row in rows] == [model.chat(prompt, **settings).text for prompt in prompts]
    assert (tmp_path / "killed").exists()
    assert len(list(tmp_path.glob("node-*"))) == 2


def test_a_circuit_runs_on_the_assigned_gpu(cluster, gpu):
    class Located(Evaluate):
        def __call__(self, batch):
            return super().__call__(batch) | {"device": np.full(len(batch["id"]), self._device.info.name)}

    @pumice.Circuit
    def weigh(id: pumice.Range(0, 9), pair: pumice.Range(0, 99, shape=2)):
        return {"weight": id * pair[0] - pair[1]}

    cluster.write_text(f"GPU-{gpu.info.uuid}\n")
    rows = run([{"pair": [3, index]} for index in range(6)], Located, weigh, num_gpus=1)
    assert [(row["weight"], row["device"]) for row in rows] == [(2 * index, gpu.info.name) for index in range(6)]


def test_segmenting_and_tracking(sam2_path):
    class Both:
        def __init__(self):
            self.segment, self.track = Segment(sam2_path), Track(sam2_path)

        def __call__(self, batch):
            return self.track(self.segment(batch))

    clips = [np.stack([Clip(*size)[0], Clip(*size)[1]]) for size in ((90, 50), (60, 70))]
    prompts = [{"points": [[30, 20], [9, 9]], "box": None}, {"points": None, "box": [5, 5, 40, 45]}]
    rows = run([{"image": clip[0], "frames": clip, **said} for clip, said in zip(clips, prompts, strict=True)], Both)
    model = pumice.Sam2(sam2_path)
    for row, clip, prompt in zip(rows, clips, prompts, strict=True):
        np.testing.assert_array_equal(row["segment"], model.segment(clip[0], **prompt))
        np.testing.assert_array_equal(row["segments"], [masks[1].array for masks in model.track(clip, **prompt)])
