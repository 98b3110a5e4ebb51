// Runs the instructions of code.h, so that any circuit starts at once. `carry` holds the slots.
@group(0) @binding(4) var<storage, read> code: array<u32>;

struct Part {
    start: u32,
    end: u32,
    input_words: u32,
    output_words: u32,
    slot_count: u32,
}
var<immediate> part: Part;

const SUM = 0u;
const PRODUCT = 1u;
const CHOOSE = 2u;
const CONSTANT = 3u;
const LOOKUP = 4u;
const UNPACK = 5u;
const PACK = 6u;

var<private> at: u32;
var<private> slots: u32;

fn next() -> u32 {
    at++;
    return code[at - 1u];
}

fn next_float() -> f32 {
    return bitcast<f32>(next());
}

fn next_form(count: u32) -> u32 {
    var sum = next();
    for (var i = 0u; i < count; i++) {
        let value = carry[slots + next() * TILE];
        sum = exact_add(sum, exact_multiply(next(), value));
    }
    return sum;
}

fn read_table(instruction: u32, position: f32, count: u32) -> u32 {
    let first = next_float();
    if instruction == LOOKUP {
        let last = next_float();
        return look_up(position, first, last, next());
    }
    let entry = code[at + entry_at(position, first, first + f32(count - 1u))];
    at += count;
    if instruction == CHOOSE {
        return carry[slots + entry * TILE];
    }
    return entry;
}

fn compute(instruction: u32, count: u32, other: u32) -> u32 {
    if instruction == PRODUCT {
        let gate = exact_relu(next_form(other));
        return exact_multiply(next_form(count), gate);
    }
    let value = next_form(count);
    if instruction == SUM {
        return value;
    }
    return read_table(instruction, position_of(value), other);
}

@compute @workgroup_size(TILE)
fn main(@builtin(workgroup_id) tile: vec3u, @builtin(local_invocation_index) lane: u32) {
    at = part.start;
    slots = tile.x * part.slot_count * TILE + lane;
    var packed = 0u;
    while at < part.end {
        let head = unpack4xU8(next());
        let slot = slots + next() * TILE;
        if head.x < UNPACK {
            carry[slot] = compute(head.x, head.y, head.z);
            continue;
        }
        let word = next();
        let scale = next();
        let lift = next_float();
        if head.x == UNPACK {
            let bits = extractBits(inputs[(tile.x * part.input_words + word) * TILE + lane], head.y, head.z);
            let step = bitcast<f32>(0x7f000000u - scale);
            carry[slot] = select(bits_of(unpack(bits, step, -lift * step)), bits, head.z == 32u);
        } else {
            let bits = select(pack(bitcast<f32>(carry[slot]), bitcast<f32>(scale), lift), carry[slot], head.z == 32u);
            packed = select(packed, 0u, head.y == 0u) | (bits << head.y);
            outputs[(tile.x * part.output_words + word) * TILE + lane] = packed;
        }
    }
}
