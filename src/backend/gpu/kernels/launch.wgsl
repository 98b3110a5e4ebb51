// What every built-in kernel is given. A kernel defines THREADS and `run`; an entry part calls it.
// Computed values are row-major f32. Rows are padded to whole quads (four floats), and padding may hold anything.

struct Launch {
    base: vec3u,    // is added to the workgroup's id, where a grid had to be cut
    most_rows: u32, // in each batch of the result; the grid's third axis counts batches
    extent: u32,    // which run-time count lowers that, or 0
    pitch: u32,     // quads in a row of the result
    first: u32,     // the first row of the matrix part that is bound
    count: u32,     // rows in that part
    limit: u32,     // rows in the whole table of a gather
    zero: u32,      // that the driver cannot fold
    factor: f32,    // a norm's epsilon, or the scale of attention scores
    scale: f32,     // the epilogue's
    view: array<vec2u, VIEW_RANK>, // each dimension's size and stride
}
// Kernels that have no matrix say what they take `first`, `count` and `limit` to be.
var<immediate> launch: Launch;

@group(0) @binding(2) var<storage> input: array<vec4f>;
@group(0) @binding(4) var<storage, read_write> output: array<vec4f>;
@group(0) @binding(6) var<storage> indices: array<u32>;
@group(0) @binding(7) var<storage> extents: array<u32>;

const INPUT_QUADS = (COLUMNS + 3) / 4;
const LARGEST_F16 = 65504.0;

fn row_count() -> u32 {
    if launch.extent == 0 {
        return launch.most_rows;
    }
    return extents[launch.extent];
}

// Guards a loop's first fetch. A driver that sees plain loads both before a loop and at its end merges them into loads
// at its start, and so undoes the prefetch.
fn is_opaquely_true() -> bool {
    return launch.zero == 0;
}

fn is_column(quad: u32) -> vec4<bool> {
    if COLUMNS % 4 == 0 {
        return vec4(quad < INPUT_QUADS);
    }
    return vec4u(quad * 4) + vec4u(0, 1, 2, 3) < vec4u(COLUMNS);
}

fn without_padding(values: vec4f, quad: u32) -> vec4f {
    return select(vec4f(), values, is_column(quad));
}

// Any quad may be asked for: those past the row's end are zero.
fn load_input(row: u32, quad: u32) -> vec4f {
    return without_padding(input[row * INPUT_QUADS + min(quad, INPUT_QUADS - 1)], quad);
}

fn largest_magnitude(values: vec4f) -> f32 {
    let magnitudes = abs(values);
    return max(max(magnitudes.x, magnitudes.y), max(magnitudes.z, magnitudes.w));
}

// Powers of two: x brings magnitudes up to `largest` near the top of f16's range, and y undoes that.
fn narrowing_scales(largest: f32) -> vec2f {
    let exponent = clamp(bitcast<u32>(largest) >> 23, 15u, 254u) - 14;
    return bitcast<vec2f>(vec2u(254 - exponent, exponent) << vec2u(23));
}

fn narrow_quad(values: vec4f) -> vec2u {
    return vec2u(pack2x16float(values.xy), pack2x16float(values.zw));
}

// NaN for a value beyond f16's range, which no later maximum or exponential can hide.
fn pack_or_poison(pair: vec2f) -> u32 {
    let poison = select(vec2u(), vec2u(0x7fff, 0x7fff0000), abs(pair) > vec2f(LARGEST_F16));
    return pack2x16float(pair) | poison.x | poison.y;
}
