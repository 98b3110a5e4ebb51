// Buffer layouts, workgroup memory, barriers and atomics.

struct Particle { position: vec3f, mass: f32, id: u32, velocity: vec2f, spin: vec3u }
struct Padded { @size(20) a: u32, @align(32) b: u32, c: vec2u, @align(16) @size(36) d: vec3u, e: u32 }
struct Frames { small: mat2x2f, tall: mat2x3f, wide: array<mat4x2f, 2>, count: u32, full: mat3x3f }
struct Tail { first: u32, scale: vec2f, rest: array<vec3u> }
struct Mixed { particles: array<Particle, 16>, padded: array<Padded, 16>, frames: array<Frames, 16>, grid: array<array<u32, 3>, 16> }
struct Setting { gain: f32, offset: vec3f, turn: mat3x3f, rows: array<vec4u, 4>, particle: Particle }
struct Counters { unsigned: array<atomic<u32>, 16>, signed: array<atomic<i32>, 16>, total: atomic<u32> }

@group(1) @binding(0) var<storage, read_write> mixed: Mixed;
@group(1) @binding(3) var<storage, read_write> tail: Tail;
@group(2) @binding(1) var<uniform> setting: Setting;
@group(2) @binding(2) var<uniform> lone: vec4f;
@group(3) @binding(7) var<storage, read_write> counters: Counters;
@group(3) @binding(8) var<storage, read> single: f32;

fn test_struct_layout() {
    let particle = mixed.particles[me];
    put_reals(vec4(particle.position, particle.mass)); put(particle.id); put_words(vec4(particle.spin, 0));
    mixed.particles[me].velocity = particle.velocity.yx;
    mixed.particles[me].spin.y = me;
}

fn test_whole_struct_stores() {
    mixed.particles[me] = Particle(reals().xyz, real(), word(), reals().xy, words().xyz);
    mixed.grid[me] = array(word(), word(), word());
}

fn test_layout_attributes() {
    let padded = &mixed.padded[me];
    put(padded.a); put(padded.b); put(padded.c.y); put(padded.d.z); put(padded.e);
    *padded = Padded(1, 2, vec2(3, 4), vec3(5, 6, 7), 8);
}

fn test_matrices_in_buffers() {
    let frames = mixed.frames[me];
    put_reals(vec4(frames.small[0], frames.small[1])); put_reals(vec4(frames.tall * vec2(1, 2), 0));
    put_real(mixed.frames[me].wide[word() % 2][word() % 4].y); put(frames.count);
    mixed.frames[me].full = transpose(frames.full);
    mixed.frames[me].wide[1][2] = vec2(5, 6);
    mixed.frames[me].tall[1][word() % 3] = 7;
}

fn test_runtime_arrays() {
    let length = arrayLength(&tail.rest); let rest = &tail.rest;
    put(length); put(arrayLength(rest)); put(arrayLength(&noise)); put(tail.first);
    rest[length - 1 - me] = tail.rest[me].zyx;
}

fn test_uniform_buffers() {
    put_reals(vec4(setting.turn * setting.offset, setting.gain)); put_words(setting.rows[word() % 4]);
    let copy = setting;
    put(copy.particle.id); put(copy.rows[me % 4].z); put_reals(lone); put_real(single);
}

var<workgroup> staged: array<u32, INVOCATIONS>;
var<workgroup> board: array<array<Particle, 5>, 7>;
var<workgroup> ready: bool;
var<workgroup> local_counters: Counters;

fn test_workgroup_reduction() {
    staged[me] = word();
    for (var span = INVOCATIONS / 2; span > 0; span /= 2) {
        workgroupBarrier();
        if me < span { staged[me] += staged[me + span]; }
    }
    put(workgroupUniformLoad(&staged[0]));
}

fn test_workgroup_structs() {
    board[me % 7][me / 7] = mixed.particles[me];
    if me == 3 { ready = true; }
    workgroupBarrier();
    let other = (me + 5) % INVOCATIONS;
    mixed.particles[me] = board[other % 7][other / 7];
    put_flag(workgroupUniformLoad(&ready));
}

fn test_storage_barriers() {
    mixed.grid[me][0] = word();
    storageBarrier();
    put(mixed.grid[(me + 1) % INVOCATIONS][0]);
}

fn test_unsigned_atomics() {
    let own = &counters.unsigned[me];
    put(atomicAdd(own, word())); put(atomicSub(own, 5)); put(atomicMax(own, word())); put(atomicMin(own, word()));
    put(atomicOr(own, word())); put(atomicAnd(own, word())); put(atomicXor(own, word()));
    put(atomicExchange(own, word())); put(atomicLoad(own)); atomicStore(own, me);
}

fn test_signed_atomics() {
    let own = &local_counters.signed[me];
    atomicStore(own, int());
    put_int(atomicMax(own, int())); put_int(atomicMin(own, int())); put_int(atomicAdd(own, -3)); put_int(atomicLoad(own));
}

fn test_compare_and_exchange() {
    let own = &counters.signed[me];
    let missed = atomicCompareExchangeWeak(own, 12345, 1);
    let hit = atomicCompareExchangeWeak(own, missed.old_value, 2);
    put_flag(missed.exchanged); put_flag(hit.exchanged); put_int(hit.old_value);
}

fn test_histogram() {
    atomicStore(&local_counters.unsigned[me], 0);
    workgroupBarrier();
    for (var i = 0; i < 20; i++) { atomicAdd(&local_counters.unsigned[word() % 16], 1); }
    workgroupBarrier();
    let count = atomicLoad(&local_counters.unsigned[me]);
    put(count); atomicAdd(&counters.total, count);
}
