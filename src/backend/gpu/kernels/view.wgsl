// Copies between a whole value and a view, bit for bit: into the view under STORES, else out of it. A thread takes
// SHARE elements, and under QUADS an element is four floats and every count is in quads.
//
// The value has `most_rows` rows of `count` elements. The view starts at `first`, over rows of `limit` elements.

const THREADS = 128u;
const SHARE = select(4u, 1u, QUADS);

@group(0) @binding(2) var<storage> source_words: array<u32>;
@group(0) @binding(2) var<storage> source_quads: array<vec4u>;
@group(0) @binding(4) var<storage, read_write> destination_words: array<u32>;
@group(0) @binding(4) var<storage, read_write> destination_quads: array<vec4u>;

fn padded(index: u32, columns: u32) -> u32 {
    return select(index + index / columns * ((0 - columns) % 4), index, QUADS);
}

// In the source and in the destination.
fn ends_of(index: u32) -> vec2u {
    var place = launch.first;
    var rest = index;
    @unroll for (var d = VIEW_RANK - 1; d > 0; d--) {
        place += rest % launch.view[d].x * launch.view[d].y;
        rest /= launch.view[d].x;
    }
    let in_view = padded(place + rest * launch.view[0].y, launch.limit);
    let in_value = padded(index, launch.count);
    return select(vec2u(in_view, in_value), vec2u(in_value, in_view), STORES);
}

fn run(group: vec3u, thread: u32) {
    let first = group.x * THREADS * SHARE + thread;
    let count = launch.most_rows * launch.count;
    if first >= count {
        return;
    }
    if QUADS {
        let ends = ends_of(first);
        destination_quads[ends.y] = source_quads[ends.x];
    } else {
        // A load would wait for the store before it. Elements past the end repeat the thread's first.
        var moves: array<vec2u, SHARE>;
        @unroll for (var i = 0u; i < SHARE; i++) {
            let ends = ends_of(first + select(0, i * THREADS, i * THREADS < count - first));
            moves[i] = vec2u(source_words[ends.x], ends.y);
        }
        @unroll for (var i = 0u; i < SHARE; i++) {
            destination_words[moves[i].y] = moves[i].x;
        }
    }
}
