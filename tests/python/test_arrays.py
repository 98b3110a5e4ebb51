"""Kernels, buffers, tensors and graphs, against NumPy."""

import gc
import pickle

import numpy as np
import pumice
import pytest

SAXPY = """
override SCALE: f32 = 1;
var<immediate> offset: f32;
@group(0) @binding(0) var<storage, read> x: array<f32>;
@group(0) @binding(1) var<storage, read_write> y: array<f32>;
@compute @workgroup_size(4)
fn main(@builtin(global_invocation_id) id: vec3u) {
    let i = id.y * 4 + id.x;
    y[i] += SCALE * x[i] + offset;
}
"""
X = np.arange(12, dtype=np.float32).reshape(3, 4)
RANDOM = np.random.default_rng(0)


@pytest.fixture(scope="module")
def saxpy(gpu):
    kernel = pumice.Kernel(SAXPY, constants={"SCALE": 2}, device=gpu)
    return lambda *arrays, groups=(1, 3), **options: kernel(*arrays, groups=groups, immediates=np.float32(1), **options)


def test_devices(gpu):
    listed = pumice.devices()
    assert listed[0].kind == "cpu"
    assert listed[gpu.info.index].name == gpu.info.name
    with pumice.Device(f"GPU-{gpu.info.uuid}", disable=["f16"]) as by_uuid:
        assert by_uuid.info.index == gpu.info.index
        assert "f16" not in by_uuid.info.features


def test_kernels_take_buffers_tensors_and_arrays(gpu, saxpy):
    y = pumice.Buffer.zeros(X.shape, device=gpu)
    saxpy(pumice.Buffer(X, device=gpu), y)
    saxpy(bindings={(0, 1): y, (0, 0): pumice.Tensor(X, device=gpu)})
    saxpy(X, y, groups=(1, 0))
    np.testing.assert_array_equal(y, 4 * X + 2)
    host = np.ones((4, 3), np.float32).T
    saxpy(X, host)
    np.testing.assert_array_equal(host, 2 * X + 2)
    y.write(7)
    assert y.numpy(out=X.copy()).tolist() == [[7] * 4] * 3


def test_a_recording_runs_only_when_called(gpu, saxpy):
    x, y = pumice.Buffer(X, device=gpu), pumice.Buffer.zeros(X.shape, device=gpu)
    with gpu.record() as step:
        saxpy(x, y)
    del x
    assert not y.numpy().any()
    step()
    step()
    np.testing.assert_array_equal(y, 4 * X + 2)


def test_memory_goes_with_its_object(gpu):
    gc.collect()
    gpu.wait()
    before = gpu.memory_in_use
    buffer = pumice.Buffer.zeros(1 << 18, device=gpu)
    assert gpu.memory_in_use == before + (1 << 20)
    buffer.numpy()
    del buffer
    assert gpu.memory_in_use == before


def test_kernel_refusals(gpu, saxpy):
    with pytest.raises(pumice.CompileError, match=r"bad\.wgsl:1:\d+.*missing"):
        pumice.Kernel("@compute @workgroup_size(1) fn main() { missing(); }", name="bad.wgsl", device=gpu)
    with pytest.raises(pumice.UnsupportedError, match="CPU"):
        pumice.Kernel(SAXPY, device="cpu")
    buffer = pumice.Buffer(X, device=gpu)
    with pytest.raises(ValueError, match=r"binding\(1\)"):
        saxpy(buffer)
    with pytest.raises(ValueError, match="float64"):
        saxpy(np.ones(12), buffer)
    with pytest.raises(ValueError, match="out of order"):
        saxpy(pumice.Tensor(X, device=gpu).T, buffer)
    with pytest.raises(ValueError, match="another device"):
        saxpy(pumice.Buffer(X, device=pumice.Device(gpu.info.index)), buffer)
    with pytest.raises(ValueError, match="shape"):
        buffer.numpy(out=np.empty(3, np.float32))
    with pytest.raises(TypeError, match="byte order"):
        saxpy(X.astype(">f4"), buffer)
    with pytest.raises(TypeError, match="pickled"):
        pickle.dumps(buffer)
    buffer.close()
    with pytest.raises(ValueError, match="closed"):
        saxpy(X, buffer)


@pytest.mark.parametrize(
    "compute",
    [
        lambda x: (1 - x * 2) / (x + 1) - X[0],
        lambda x: X.T @ -x,
        lambda x: x @ x.T,
        lambda x: x[1:, -1],
        lambda x: x.reshape(2, -1, 2)[..., 0].T * X[:, :2],
        lambda x: x.T.reshape(-1),
        lambda x: x[2, 3],
        lambda x: x[:0],
    ],
)
def test_operators_are_numpys(device, compute):
    expected, tensor = compute(X), pumice.Tensor(X, device=device)
    np.testing.assert_allclose(compute(tensor).numpy(), expected, rtol=1e-6, strict=True)
    graph = pumice.Graph(device=device)
    stored = graph.store(compute(graph.load(tensor)))
    graph.run()
    np.testing.assert_allclose(stored.numpy(), expected, rtol=1e-6, strict=True)


def test_a_graph_runs_again_on_new_values(device):
    matrix, bias = RANDOM.normal(size=(8, 32)), RANDOM.normal(size=8)
    x, graph = pumice.Tensor.zeros((2, 32), device=device), pumice.Graph(device=device)
    y = graph.store(pumice.relu(pumice.linear(graph.load(x), pumice.Weights(matrix, "f16", device=device), bias)))
    for values in RANDOM.normal(size=(2, 2, 32)):
        x[0], x[1:] = values
        graph.run()
        np.testing.assert_allclose(y, np.maximum(values @ matrix.astype(np.float16).T + bias, 0), atol=1e-4)


def test_assignments_work_in_place(device):
    expected, tensor = X.copy(), pumice.Tensor(X, device=device)
    for x in expected, tensor:
        row = x[0]
        row += 5
        x[1:, 2] *= 3
        x[2] = x[0]
    np.testing.assert_array_equal(tensor, expected)
    assert (np.sum(tensor), float(tensor[0, 1])) == (expected.sum(), 6)


def test_ops():
    def close(tensor, expected):
        np.testing.assert_allclose(tensor, expected, atol=1e-5)

    def softmax(x):
        return np.exp(x) / np.exp(x).sum(-1, keepdims=True)

    x = RANDOM.normal(size=(3, 8))
    close(pumice.softmax(x), softmax(x))
    close(pumice.silu(x), x / (1 + np.exp(-x)))
    close(pumice.gelu([1.0]), [0.841345])
    close(pumice.rms_norm(x, x[0]), x * x[0] / np.sqrt((x * x).mean(-1, keepdims=True) + 1e-6))
    close(pumice.layer_norm(x, eps=0), (x - x.mean(-1, keepdims=True)) / x.std(-1, keepdims=True))
    close(pumice.gather(x, [2, 0]), x[[2, 0]])
    close(pumice.concatenate([x, x[:, :1], x], axis=-1), np.hstack([x, x[:, :1], x]))
    close(pumice.rope([[[1, 0]]], pumice.rope_turns(1, 2, first_position=2)), [[[np.cos(2), np.sin(2)]]])
    scores = np.where(np.tri(3), x @ x.T / 8**0.5, -np.inf)
    close(pumice.attention(*[x[:, None]] * 3, causal=True)[:, 0], softmax(scores) @ x)


def test_tensor_refusals():
    tensor = pumice.Tensor(X)
    with pytest.raises(ValueError, match=r"\[3, 4\]"):
        tensor @ tensor
    with pytest.raises(ValueError, match=r"\[3, 4\]"):
        pumice.Graph().load(tensor) @ tensor
    with pytest.raises(IndexError):
        tensor[3]
    with pytest.raises(ValueError, match="step"):
        tensor[::2]
    with pytest.raises(TypeError, match="complex"):
        pumice.Tensor([1j])
    with pytest.raises(ValueError, match="do not fit"):
        pumice.gather(tensor, [-1])
    with pytest.raises(ValueError, match="another graph"):
        pumice.Graph().load(tensor) + pumice.Graph().load(tensor)
    with pytest.raises(TypeError, match="numpy"):
        bool(tensor)
