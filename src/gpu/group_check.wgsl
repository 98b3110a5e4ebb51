// Turns indirect group counts into an empty grid if any of them is beyond the device's limit.
struct Counts {
    x: u32,
    y: u32,
    z: u32,
}

@group(0) @binding(0) var<storage, read_write> counts: Counts;
var<immediate> most: Counts;

@compute @workgroup_size(1)
fn main() {
    if counts.x > most.x || counts.y > most.y || counts.z > most.z {
        counts = Counts();
    }
}
