"""Subgroup matrices, against NumPy, in the shapes that the device offers."""

import numpy as np
import pytest
from runners import DATA, WORDS

TYPES = {"f16": np.float16, "f32": np.float32, "i8": np.int8, "u8": np.uint8, "i32": np.int32, "u32": np.uint32}
PRODUCTS = [("f16", "f32"), ("i8", "i32"), ("u8", "u32")]


def shape_for(pumice, operand, result):
    pumice.need("matrix")
    for m, n, k, *types in pumice.shapes:
        if types == [operand, result]:
            return int(m), int(n), int(k)
    pytest.skip(f"the device has no product of {operand} into {result}")


def matrix_source(shape, operand, result, body, declarations):
    """Runs `body` in the first subgroup. A row of `quads` or `sums` is PITCH elements from the next."""
    m, n, k = shape
    return f"""
        enable f16, subgroups, subgroup_matrix;
        alias Left = subgroup_matrix_left<{operand}, {k}, {m}>;
        alias Right = subgroup_matrix_right<{operand}, {n}, {k}>;
        alias Sums = subgroup_matrix_result<{result}, {n}, {m}>;
        alias Sum = {result};
        const PITCH = 32u;
        @group(0) @binding(0) var<storage> quads: array<vec4u>;
        @group(0) @binding(1) var<storage, read_write> sums: array<{result}>;
        {declarations}
        @compute @workgroup_size(64) fn main(@builtin(subgroup_id) subgroup: u32) {{ if subgroup == 0 {{ {body} }} }}"""


def run(pumice, operand, result, body, declarations="", mode="checked"):
    source = matrix_source(shape_for(pumice, operand, result), operand, result, body, declarations)
    return pumice.run(source, mode=mode)[0, 1].view(TYPES[result])


def tile(scalar, first_quad, rows, columns):
    """The matrix whose rows start every 32 quads."""
    lines = DATA[first_quad * 4 :][: rows * 128].reshape(rows, 128)
    return lines.view(TYPES[scalar])[:, :columns].astype(np.float64)


def stored(sums, rows, columns):
    return sums[: rows * 32].reshape(rows, 32)[:, :columns]


PRODUCT_BODY = """
    let left = subgroupMatrixLoad<Left>(&quads, 0, false, PITCH);
    let right = subgroupMatrixLoad<Right>(&quads, 8, true, PITCH);
    var kept: Kept;
    kept.list[1] = subgroupMatrixMultiplyAccumulate(left, right, Sums(3));
    kept.list[1] = twice(left, right, kept.list[1]);
    subgroupMatrixStore(&sums, 0, kept.list[1], false, PITCH);
    subgroupMatrixStore(&sums, 2048, subgroupMatrixMultiply<Sum>(left, right), true, PITCH);
    subgroupMatrixStore(&sums, 4096, kept.list[0], false, PITCH);"""
PRODUCT_DECLARATIONS = """
    struct Kept { list: array<Sums, 2> }
    fn twice(left: Left, right: Right, sum: Sums) -> Sums {
        return subgroupMatrixMultiplyAccumulate(left, right, sum);
    }"""


@pytest.mark.parametrize("mode", ["checked", "unchecked"])
@pytest.mark.parametrize(("operand", "result"), PRODUCTS)
def test_products(pumice, operand, result, mode):
    m, n, k = shape_for(pumice, operand, result)
    sums = run(pumice, operand, result, PRODUCT_BODY, PRODUCT_DECLARATIONS, mode)
    product = tile(operand, 0, m, k) @ tile(operand, 8, n, k).T
    np.testing.assert_allclose(stored(sums, m, n), 2 * product + 3, rtol=1e-6, atol=1e-4)
    np.testing.assert_allclose(stored(sums[2048:], n, m), product.T, rtol=1e-6, atol=1e-4)
    assert not stored(sums[4096:], m, n).any()


@pytest.mark.parametrize(("operand", "result"), PRODUCTS)
def test_a_lane_reads_and_writes_its_elements(pumice, operand, result):
    m, n, k = shape_for(pumice, operand, result)
    body = """
        let loaded = subgroupMatrixLoad<Left>(&quads, 0, false, PITCH);
        var halved = Left();
        for (var i = 0u; i < subgroupMatrixLength<Left>(); i++) { halved[i] = loaded[i] / 2; }
        var total = subgroupMatrixMultiplyAccumulate(halved, Right(1), Sums());
        for (var i = 0u; i < subgroupMatrixLength<Sums>(); i++) { total[i] += 1; }
        total[0] += Sums(5)[0] - 5 + Sum(Left()[0]);
        subgroupMatrixStore(&sums, 0, total, false, PITCH);"""
    halved = tile(operand, 0, m, k) / 2
    expected = (halved if operand == "f16" else np.trunc(halved)).sum(axis=1, keepdims=True) + np.ones(n)
    np.testing.assert_allclose(stored(run(pumice, operand, result, body), m, n), expected, atol=1e-5)


def test_matrices_pass_through_workgroup_memory(pumice):
    m, n, _ = shape_for(pumice, "f16", "f32")
    body = """
        subgroupMatrixStore(&staged, 4, subgroupMatrixLoad<Sums>(&quads, 0, false, PITCH), false, 8);
        subgroupBarrier();
        subgroupMatrixStore(&sums, 0, subgroupMatrixLoad<Sums>(&staged, 4, false, 8), false, PITCH);"""
    sums = run(pumice, "f16", "f32", body, "var<workgroup> staged: array<vec4f, 512>;")
    assert (stored(sums, m, n) == tile("f32", 0, m, n)).all()


def test_a_matrix_that_leaves_its_array_is_not_loaded_or_stored(pumice):
    m, n, _ = shape_for(pumice, "f16", "f32")
    last = WORDS - (m - 1) * 32 - n
    body = f"""
        subgroupMatrixStore(&sums, {last + 4}, Sums(1), false, PITCH);
        subgroupMatrixStore(&sums, 0xfffffff0, Sums(1), false, PITCH);
        subgroupMatrixStore(&sums, 0, Sums(1), false, 0x80000000);
        subgroupMatrixStore(&sums, {last}, Sums(2), false, PITCH);
        let outside = subgroupMatrixLoad<Sums>(&quads, {WORDS // 4 - 8}, false, PITCH);
        subgroupMatrixStore(&sums, 0, outside, false, PITCH);"""
    expected = DATA.view(np.float32).copy()
    for row in range(m):
        expected[row * 32 :][:n] = 0
        expected[last + row * 32 :][:n] = 2
    assert run(pumice, "f16", "f32", body).tobytes() == expected.tobytes()
