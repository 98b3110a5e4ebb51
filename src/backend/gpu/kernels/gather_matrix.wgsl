// Decodes the chosen rows that lie in the bound part of a matrix. A thread takes a unit.

const THREADS = 64u;

fn run(group: vec3u, thread: u32) {
    let unit = group.x * THREADS + thread;
    let row = indices[group.y] - launch.first;
    if group.y >= row_count() || unit >= UNITS || row >= launch.count {
        return;
    }
    let loaded = load_unit(Row(false, row / BAND, row % BAND), unit);
    @unroll for (var quad = 0u; quad < 8; quad++) {
        if unit * 8 + quad < launch.pitch {
            output[group.y * launch.pitch + unit * 8 + quad] = unit_quad(loaded, quad);
        }
    }
}
