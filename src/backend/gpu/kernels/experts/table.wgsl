// The routing table of tensor/routing.h, with `limit` groups of `count` rows. The launch's rows are the tokens.

const THREADS = 128u;

@group(0) @binding(4) var<storage, read_write> table: array<u32>;

fn group_word(expert: u32, rows: u32) -> u32 {
    return expert | (rows << 16);
}

fn source_at(place: u32) -> u32 {
    return launch.limit + place;
}

fn place_at(pair: u32) -> u32 {
    return launch.limit * (1 + launch.count) + pair;
}

fn share_at(pair: u32) -> u32 {
    return place_at(launch.most_rows * CHOSEN + pair);
}
