// One workgroup sorts the pairs into groups. Their order within an expert varies from run to run; no result does.

var<workgroup> counts: array<atomic<u32>, COLUMNS>;
var<workgroup> first_groups: array<u32, COLUMNS + 1>;

fn groups_of(expert: u32) -> u32 {
    return (atomicLoad(&counts[expert]) + launch.count - 1) >> firstTrailingBit(launch.count);
}

fn run(group: vec3u, thread: u32) {
    let pairs = row_count() * CHOSEN;
    for (var expert = thread; expert < COLUMNS; expert += THREADS) {
        atomicStore(&counts[expert], 0);
    }
    workgroupBarrier();
    for (var pair = thread; pair < pairs; pair += THREADS) {
        let expert = table[place_at(pair)];
        table[place_at(pair)] = atomicAdd(&counts[expert], 1) * COLUMNS + expert;
    }
    workgroupBarrier();
    for (var expert = thread; expert <= COLUMNS; expert += THREADS) {
        var first = 0u;
        for (var earlier = 0u; earlier < expert; earlier++) {
            first += groups_of(earlier);
        }
        first_groups[expert] = first;
    }
    workgroupBarrier();
    for (var expert = thread; expert < COLUMNS; expert += THREADS) {
        for (var i = 0u; i < groups_of(expert); i++) {
            let left = atomicLoad(&counts[expert]) - i * launch.count;
            table[first_groups[expert] + i] = group_word(expert, min(left, launch.count));
        }
    }
    for (var unused = first_groups[COLUMNS] + thread; unused < launch.limit; unused += THREADS) {
        table[unused] = 0;
    }
    for (var pair = thread; pair < pairs; pair += THREADS) {
        let counted = table[place_at(pair)];
        let place = first_groups[counted % COLUMNS] * launch.count + counted / COLUMNS;
        table[place_at(pair)] = place;
        table[source_at(place)] = pair / CHOSEN;
    }
}
