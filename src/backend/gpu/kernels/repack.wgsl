// Turns `count` rows in each batch, `pitch` bytes apart and as a file has them, into bands from row `first` of the bound
// part on. Under MEASURES it notes the largest magnitude among them in largest[limit].

const THREADS = 128u;

@group(0) @binding(5) var<storage, read_write> largest: array<atomic<u32>>;

fn run(group: vec3u, thread: u32) {
    let line = thread % 8;
    let unit = (group.x * THREADS + thread) / 8;
    if unit >= UNITS {
        return;
    }
    var units: array<Unit, 2>;
    var magnitude = 0.0;
    @unroll for (var i = 0u; i < 2; i++) {
        let row = group.y * BAND + line + 8 * i;
        if row < launch.count {
            units[i] = pack_unit((group.z * launch.count + row) * launch.pitch, unit);
        }
        @unroll for (var quad = 0u; quad < 8; quad++) {
            magnitude = max(magnitude, largest_magnitude(unit_quad(units[i], quad)));
        }
    }
    store_units(launch.first / BAND + group.z * ((launch.count + BAND - 1) / BAND) + group.y, line, unit, units);
    // Floats that are not negative order as their bits do.
    if MEASURES && bitcast<u32>(magnitude) > atomicLoad(&largest[launch.limit]) {
        atomicMax(&largest[launch.limit], bitcast<u32>(magnitude));
    }
}
