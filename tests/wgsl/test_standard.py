"""Results that the standard, or Pumice's own additions, define, and for which wgpu is no reference."""

import re

import numpy as np
import pytest
from random_programs import random_constants
from runners import DATA, EXACT, NEAR, PRELUDE, WORDS, assert_same, with_entry

LOWEST = -(2**31)


def recorded(pumice, body, count, declarations="", **options):
    """The first words that the first invocation records."""
    return pumice.run(with_entry(f"{declarations}\nfn test() {{\n{body}\n}}\n", "test"), **options)[EXACT][
        :count
    ].tolist()


# `u`, `i` and `f` hide a value from every optimiser.
OPAQUE = """
enable f16;
fn u(value: u32) -> u32 { return value + (noise[0] & 0x40000000); }
fn i(value: i32) -> i32 { return value + i32(u(0)); }
fn f(value: f32) -> f32 { return bitcast<f32>(u(bitcast<u32>(value))); }
"""
RESULTS = {
    "u(7) / u(0)": 7,
    "u(7) % u(0)": 0,
    "i(-7) / i(0)": -7,
    "i(-7) % i(0)": 0,
    "i(-2147483648) / i(-1)": LOWEST,
    "i(-2147483648) / -1": LOWEST,
    "i(-2147483648) % i(-1)": 0,
    "i(-7) % i(2)": -1,
    "i(7) % i(-2)": 1,
    "-i(-2147483648)": LOWEST,
    "abs(i(-2147483648))": LOWEST,
    "u(1) << u(33)": 2,
    "i(-8) >> u(0xffffffe1)": -4,
    "(vec2(u(1), 1) << vec2(u(32), u(63))).y": 2**31,
    "i32(f(1e20))": 2147483520,
    "i32(f(-1e20))": LOWEST,
    "u32(f(1e20))": 4294967040,
    "u32(f(-3.5))": 0,
    "i32(f(-3.9))": -3,
    "i32(1e20f)": 2147483520,
    "i32(1e20)": 2147483647,
    "u32(-1.0)": 0,
    "2147483647i + 1i": LOWEST,
    "0u - 1u": -1,
    "clamp(i(5), i(9), i(1))": 1,
    "i32(f(-5.5) % f(2) * 2)": -3,
    "extractBits(u(0xf0000000), u(28), u(9))": 15,
    "insertBits(u(0), u(0xff), u(40), u(4))": 0,
    "smoothstep(f(1), f(0), f(0.25)) * 32": 27,
    "f(bitcast<f32>(0x7f7fffff)) * f(4) * f(0) != f(1)": 1,
    "all(u(1) == 1)": 1,
    "false && 1 / 0 == 0": 0,
    "true || array(1, 2)[2] == 0": 1,
    "bitcast<u32>(0xffffffff)": -1,
    "f(1e38) < bitcast<f32>(0x7f800000u)": 1,
    "unpack2x16float(0xfc00u).x < f(-1e38)": 1,
    "frexp(48.0).exp": 6,
    "modf(-2.5).whole == -2": 1,
}


def test_defined_results(pumice):
    found = recorded(pumice, "\n".join(f"put(u32({expression}));" for expression in RESULTS), len(RESULTS), OPAQUE)
    assert dict(zip(RESULTS, found, strict=True)) == {text: value % 2**32 for text, value in RESULTS.items()}


def test_widening_keeps_the_value(pumice):
    pumice.need("i64")
    body = "put(u32(i64(u(0xffffffff)) >> 32)); put(u32(u64(i(-1)) >> 32));"
    assert recorded(pumice, body, 2, OPAQUE) == [0, 2**32 - 1]


def test_bit_counts_of_wide_integers(pumice):
    pumice.need("i64")
    definitions = {
        "countOneBits": lambda bits: bits.count("1"),
        "countLeadingZeros": lambda bits: (bits + "1").index("1"),
        "countTrailingZeros": lambda bits: (bits[::-1] + "1").index("1"),
        "firstLeadingBit": lambda bits: 63 - (bits + "1").index("1"),
        "firstTrailingBit": lambda bits: bits[::-1].find("1"),
        "reverseBits": lambda bits: int(bits[::-1], 2),
    }
    cases = [(name, value) for name in definitions for value in (0, 6, 5 << 40, 2**64 - 1)]
    calls = [f"{name}({value}lu + u64(u(0)))" for name, value in cases] + ["u64(firstLeadingBit(i64(i(-9))))"]
    words = recorded(pumice, "".join(f"put(u32({call})); put(u32({call} >> 32));" for call in calls), 50, OPAQUE)
    expected = [definitions[name](f"{value:064b}") % 2**64 for name, value in cases]
    assert np.array(words, np.uint32).view(np.uint64).tolist() == [*expected, 3]


def test_large_arrays_start_as_zeros(pumice):
    declarations = "alias Large = array<vec4u, 130>; var<private> kept: Large;"
    body = """
        for (var k = 0u; k < 2; k++) {
            var list: Large;
            list[129 - me].w += 7; kept[me + 50].x += 2;
            put(list[129 - me].w); put(kept[me + 50].x);
        }
    """
    assert recorded(pumice, body, 4, declarations) == [7, 2, 7, 4]


def test_a_variable_in_a_loop_starts_anew(pumice):
    body = "for (var k = 0; k < 3; k++) { var n: u32; var list: array<u32, 2>; n++; list[1] += n; put(list[1]); }"
    assert recorded(pumice, body, 3) == [1, 1, 1]


def test_workgroup_memory_starts_as_zeros(pumice):
    """Each of many workgroups adds up what it finds, and then leaves ones for whichever gets its memory next."""
    source = """
        struct Cell { on: bool, turn: mat2x2f, count: atomic<u32>, list: array<vec3u, 3> }
        var<workgroup> board: array<array<Cell, 5>, 7>;
        var<workgroup> lone: u32;
        @compute @workgroup_size(3, 2) fn main(@builtin(workgroup_id) group: vec3u,
                                               @builtin(local_invocation_index) index: u32) {
            if index != 4 { return; }
            var found = lone;
            lone = 1;
            for (var i = 0u; i < 105; i++) {
                let cell = &board[i / 15][i / 3 % 5];
                found |= cell.list[i % 3].z;
                cell.list[i % 3].z = 1;
                if i % 3 != 0 { continue; }
                found |= u32(cell.on) | bitcast<u32>(cell.turn[1].y) | atomicExchange(&cell.count, 1);
                cell.on = true;
                cell.turn[1].y = 1;
            }
            exact[group.x] = found;
        }"""
    assert not pumice.run(PRELUDE + source, groups=64)[EXACT][:64].any()


def test_halves_cast_to_words(pumice):
    pumice.need("f16")
    body = """
        put(bitcast<u32>(vec2(f16(f(1)), -2))); put(u32(bitcast<vec2h>(u(0x42003c00)).y));
        put(bitcast<vec2u>(vec4h(f16(f(1)), 2, 3, 4)).y); put(bitcast<u32>(vec2h(1, -2))); put(u32(f16(f(65504))));
    """
    assert recorded(pumice, body, 5, OPAQUE) == [0xC0003C00, 3, 0x44004200, 0xC0003C00, 65504]


# The capitals are constants in one kernel and variables in the other.
ONE_FLOAT = """abs sign saturate ceil floor trunc round fract sqrt inverseSqrt exp exp2 log log2 sin cos tan asin acos
    atan sinh cosh tanh asinh atanh degrees radians normalize"""
FOLDED_FLOATS = [
    *(f"{name}(A / 3)" for name in ONE_FLOAT.split()),
    *(f"{name}(B)" for name in ["abs", "sign", "saturate", "ceil", "floor", "trunc", "round", "fract"]),
    *(f"{name}(A, B)" for name in ["min", "max", "step", "pow", "atan2", "reflect"]),
    *(f"{name}(A, B, C)" for name in ["mix", "fma", "smoothstep", "faceForward"]),
    *(f"vec4({call})" for call in ["dot(A, B)", "length(B)", "length(B.x)", "distance(A, B)", "determinant(M)"]),
    *(f"unpack{name}(W)" for name in ["4x8unorm", "4x8snorm"]),
    *(f"unpack{name}(W).xyxy" for name in ["2x16unorm", "2x16snorm", "2x16float"]),
    *["acosh(A + 1)", "clamp(B, -A, A)", "mix(A, B, C.x)", "cross(A.xyz, B.xyz).xyzz", "B % A"],
    *["refract(A / 4, B / 4, C.x)", "refract(A / 9, B / 9, A.w)", "quantizeToF16(vec4f(B))"],
    *["modf(B).fract", "modf(B).whole", "frexp(B).fract", "vec4f(frexp(B).exp)", "ldexp(B, vec4(-2, 0, 1, 5))"],
    *["M * B", "B * M", "(M * transpose(M))[2]", "(M + M * 2.0)[1]", "(mat2x4(A, B) * mat3x2(1, 2, 3, 4, 5, 6))[2]"],
]
FOLDED_WORDS = [
    *(f"pack{name}(B / 2.7)" for name in ["4x8unorm", "4x8snorm"]),
    *(f"pack{name}(B.xy / 2.7)" for name in ["2x16unorm", "2x16snorm"]),
    *(f"pack4x{name}(vec4i(B * 99))" for name in ["I8", "I8Clamp"]),
    *(f"pack4x{name}(vec4u(A * 199))" for name in ["U8", "U8Clamp"]),
    *["pack2x16float(B.zw)", "dot4I8Packed(W, 0x80ff017f)", "dot4U8Packed(W, 0x80ff017f)"],
    *["unpack4xI8(W).w", "unpack4xU8(W).y", "bitcast<u32>(vec4f(B).x)"],
]
ARGUMENTS = {
    "A": "vec4(0.25, 0.75, 1.5, 2.75)",
    "B": "vec4(-2.5, 1.25, 0.5, -0.125)",
    "C": "vec4(0.5, 0.875, 1.0, -1.0)",
    "M": "mat4x4(1, 2, 0, -1, 3, 1, 4, 1, -5, 9, 2, 6, 5, 3, -5, 8)",
    "W": "0xb5803c7fu",
}


def test_builtins_fold_to_what_they_compute(pumice):
    body = "".join(f"put_reals({call});\n" for call in FOLDED_FLOATS) + "".join(
        f"put(u32({call}));\n" for call in FOLDED_WORDS
    )
    results = []
    # Mesa 22 misfolds some packing functions, so their arguments are hidden from the driver.
    for kind, start in (("const", ""), ("var<private>", "W += noise[0] & 0x40000000; B += f32(W & 0x40000000);")):
        declarations = "".join(f"{kind} {name} = {value};\n" for name, value in ARGUMENTS.items())
        results.append(pumice.run(with_entry(f"{declarations}fn test() {{ {start}\n{body}}}\n", "test")))
    folded, computed = (result[NEAR].view(np.float32)[: 4 * len(FOLDED_FLOATS)].reshape(-1, 4) for result in results)
    # The standard allows a device's asin and acos an error of 6.8e-5, and lavapipe's is 4e-4.
    loose = np.array([bool(re.match("asin\\(|acos\\(", call)) for call in FOLDED_FLOATS])[:, None]
    agree = np.isclose(folded, computed, rtol=2e-5, atol=np.where(loose, 5e-4, 2e-5)).all(axis=1)
    assert [call for call, same in zip(FOLDED_FLOATS, agree, strict=True) if not same] == []
    folded, computed = (
        dict(zip(FOLDED_WORDS, result[EXACT][4 * len(FOLDED_FLOATS) :], strict=False)) for result in results
    )
    assert folded == computed


@pytest.mark.parametrize("seed", [*range(6), *(pytest.param(seed, marks=pytest.mark.long) for seed in range(6, 100))])
def test_random_constants_fold_to_what_they_compute(pumice, seed):
    assert_same(*(pumice.run(with_entry(source, "test")) for source in random_constants(seed)))


POINTERS = """
struct Cell { tag: u32, list: array<u32, 4>, count: atomic<u32> }
@group(1) @binding(0) var<storage, read_write> cells: array<Cell>;
var<workgroup> staged: array<vec2u, 16>;
fn add(to: ptr<function, u32>, amount: u32) { *to += amount; }
fn set_slot(slot: ptr<storage, u32, read_write>, value: u32) { *slot = value; }
fn fill(cell: ptr<storage, Cell, read_write>) {
    set_slot(&cell.tag, 1); set_slot(&cell.list[2], 2); atomicStore(&cell.count, 3);
}
fn last(list: ptr<storage, array<u32>>) -> u32 { return list[arrayLength(list) - 1]; }
fn flip(pair: ptr<workgroup, vec2u>) { *pair = pair.yx + vec2(1, 0); }
"""


def test_pointers_to_parts_and_to_any_memory(pumice):
    body = """
        var grid: array<array<u32, 2>, 2>; var lone = 1u;
        add(&grid[1][me % 2], 5); add(&lone, 6); fill(&cells[me]); fill(&cells[me + 100000]); flip(&staged[me]);
        put(grid[1][0]); put(lone); put(last(&noise)); put(staged[me].x);
    """
    result = pumice.run(with_entry(f"{POINTERS}fn test() {{{body}}}", "test"))
    assert result[EXACT][:4].tolist() == [5, 7, DATA[-1], 1]
    expected = DATA.copy()
    expected[: 16 * 6].reshape(16, 6)[:, [0, 3, 5]] = [1, 2, 3]
    assert (result[1, 0] == expected).all()


def test_surplus_accesses_to_buffers_do_nothing(pumice):
    body = f"""
        let far = {WORDS} + me * 0x10000000;
        cells[far].tag = 1; cells[0].list[4 + me] = 1; cells[-1 - i32(me)].list[0]++; cells[{WORDS // 6}].tag = 1;
        put(noise[far]); put(noise[{WORDS}]); put(cells[1].list[far]); put(atomicAdd(&cells[far].count, 1));
    """
    result = pumice.run(with_entry(f"{POINTERS}fn test() {{{body}}}", "test"))
    assert result[EXACT][:4].tolist() == [0, 0, 0, 0]
    assert (result[1, 0] == DATA).all()


def test_other_indices_are_clamped(pumice):
    body = """
        let far = me + 1000000;
        var list = array(1u, 2u, 3u); var v = vec3(4u, 5u, 6u); let m = mat2x2f(1, 2, 3, 4);
        const TABLE = array(7u, 8u);
        put(list[far]); put(v[far]); put(vec2(v.x, 9)[far]); put(u32(m[far][far])); put(TABLE[far]);
        list[-1 - i32(me)] = 10; staged[far].y = 11;
        put(list[2]); put(staged[15].y);
    """
    assert recorded(pumice, body, 7, POINTERS) == [3, 6, 9, 4, 8, 10, 11]


@pytest.mark.parametrize("space", ["immediate", "push_constant"])
def test_immediates(pumice, space):
    declarations = f"struct Given {{ a: u32, b: vec2u, c: array<u32, 3> }} var<{space}> given: Given;"
    body = "let copy = given; put(given.a); put(copy.b.y); put(given.c[me + 2]);"
    assert recorded(pumice, body, 3, declarations) == DATA[[0, 3, 6]].tolist()


def test_views_of_one_binding(pumice):
    views = "@group(0) @binding(1) var<storage, read_write> quads: array<vec4u>;"
    body = "if me == 0 { quads[0] = vec4(1, 2, 3, 4); exact[1] += 5; exact[4] = quads[0].y; }"
    assert recorded(pumice, body, 5, views, mode="unchecked") == [1, 7, 3, 4, 7]


def test_loop_controls_and_exact_functions(pumice):
    declarations = OPAQUE + "@exact fn lost(big: f32, small: f32) -> f32 { return (big + small) - big; }"
    body = """
        var n = 0u;
        @unroll for (var k = 0u; k < 4; k++) { n += k; }
        @no_unroll while n < 8 { n++; }
        @unroll(1 > 2) while n < 9 { n++; }
        @unroll loop { n *= 2; continuing { break if n > 20; } }
        put(n); put(u32(lost(f(1e9), f(3))));
    """
    assert recorded(pumice, body, 2, declarations) == [36, 0]


def test_the_last_workgroup_sees_the_others(pumice):
    source = """
        struct Shared { arrived: atomic<u32>, total: u32, parts: array<u32> }
        @group(0) @binding(0) @coherent var<storage, read_write> work: Shared;
        @group(0) @binding(1) var<storage> before: u32;
        @compute @workgroup_size(1) fn main(@builtin(workgroup_id) id: vec3u, @builtin(num_workgroups) count: vec3u) {
            work.parts[id.x] = id.x;
            deviceFence();
            if atomicAdd(&work.arrived, 1) - before != count.x - 1 { return; }
            deviceFence();
            work.total = 0;
            for (var i = 0u; i < count.x; i++) { work.total += work.parts[i]; }
        }"""
    assert pumice.run(source, groups=200)[0, 0][1] == sum(range(200))


def test_subgroup_inputs(pumice):
    pumice.need("subgroups")
    source = """enable subgroups;
        @compute @workgroup_size(128) fn main(@builtin(subgroup_id) id: u32, @builtin(subgroup_size) size: u32,
                @builtin(subgroup_invocation_id) lane: u32, @builtin(num_subgroups) count: u32) {
            exact[id * size + lane] = size * count + u32(subgroupElect() != (lane == 0));
        }"""
    assert (pumice.run(PRELUDE + source)[EXACT][:128] == 128).all()
