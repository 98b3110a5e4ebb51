// Decodes the chosen rows that lie in the bound part of a matrix of `limit` rows. A thread takes a unit.

const THREADS = 64u;

fn run(group: vec3u, thread: u32) {
    let unit = (group.x * THREADS + thread) % UNITS;
    let place = (group.x * THREADS + thread) / UNITS;
    if place >= row_count() {
        return;
    }
    let row = indices[place] - launch.first;
    let is_here = row < launch.count;
    if !is_here && indices[place] < launch.limit {
        return;
    }
    let loaded = load_unit(Row(false, select(0, row / BAND, is_here), row % BAND), unit);
    @unroll for (var quad = 0u; quad < 8; quad++) {
        if unit * 8 + quad < INPUT_QUADS {
            output[place * INPUT_QUADS + unit * 8 + quad] = select(vec4f(), unit_quad(loaded, quad), is_here);
        }
    }
}
