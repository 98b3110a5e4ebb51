// Copies between a whole value and a view, bit for bit: into the view under STORES, else out of it. A thread takes an
// element, and under QUADS an element is four floats and every count is in quads.
//
// The value has `most_rows` rows of `count` elements. The view starts at `first`, over rows of `limit` elements.

const THREADS = 128u;

@group(0) @binding(2) var<storage> source_words: array<u32>;
@group(0) @binding(2) var<storage> source_quads: array<vec4u>;
@group(0) @binding(4) var<storage, read_write> destination_words: array<u32>;
@group(0) @binding(4) var<storage, read_write> destination_quads: array<vec4u>;

fn padded(index: u32, columns: u32) -> u32 {
    return select(index + index / columns * ((0 - columns) % 4), index, QUADS);
}

fn run(group: vec3u, thread: u32) {
    let index = group.x * THREADS + thread;
    if index >= launch.most_rows * launch.count {
        return;
    }
    var place = launch.first;
    var rest = index;
    @unroll for (var d = VIEW_RANK - 1; d > 0; d--) {
        place += rest % launch.view[d].x * launch.view[d].y;
        rest /= launch.view[d].x;
    }
    let in_view = padded(place + rest * launch.view[0].y, launch.limit);
    let in_value = padded(index, launch.count);
    let ends = select(vec2u(in_view, in_value), vec2u(in_value, in_view), STORES);
    if QUADS {
        destination_quads[ends.y] = source_quads[ends.x];
    } else {
        destination_words[ends.y] = source_words[ends.x];
    }
}
