// A workgroup finds one token's CHOSEN experts and their shares. With groups of one row that completes the table.
// Otherwise each pair's expert stands in its place, for sort.wgsl.

var<workgroup> scores: array<f32, COLUMNS>;
var<workgroup> keys: array<u32, COLUMNS>; // order all floats, so that even NaN scores choose distinct experts
var<workgroup> chosen: array<u32, CHOSEN>;

fn rank_experts(token: u32, thread: u32) {
    for (var expert = thread; expert < COLUMNS; expert += THREADS) {
        let score = input[token * INPUT_QUADS + expert / 4][expert % 4];
        let bits = bitcast<u32>(score);
        scores[expert] = score;
        keys[expert] = select(bits | 0x80000000, ~bits, bits > 0x80000000);
    }
    workgroupBarrier();
    for (var expert = thread; expert < COLUMNS; expert += THREADS) {
        var rank = 0u;
        for (var other = 0u; other < COLUMNS; other++) {
            rank += u32((keys[other] > keys[expert]) | ((keys[other] == keys[expert]) & (other < expert)));
        }
        if rank < CHOSEN {
            chosen[rank] = expert;
        }
    }
    workgroupBarrier();
}

fn share_of(expert: u32) -> f32 {
    let top = scores[chosen[0]];
    var total = 0.0;
    for (var i = 0u; i < select(COLUMNS, CHOSEN, NORMALISED); i++) {
        total += exp(scores[select(i, chosen[i % CHOSEN], NORMALISED)] - top);
    }
    return exp(scores[expert] - top) / total;
}

fn run(group: vec3u, thread: u32) {
    let token = group.x;
    rank_experts(min(token, row_count() - 1), thread);
    for (var rank = thread; rank < CHOSEN; rank += THREADS) {
        let pair = token * CHOSEN + rank;
        table[share_at(pair)] = bitcast<u32>(share_of(chosen[rank]));
        if launch.count == 1 {
            table[pair] = group_word(chosen[rank], u32(token < row_count()));
            table[source_at(pair)] = token;
            table[place_at(pair)] = pair;
        } else {
            table[place_at(pair)] = chosen[rank];
        }
    }
}
