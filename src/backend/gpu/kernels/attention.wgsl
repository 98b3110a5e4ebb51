// What all attention kernels share. `input` holds the queries. Under PAGED, `indices` holds their positions and `count`
// is the length of a page table; else each batch has `count` keys, or under LENGTHS as many of them as `indices` says.
// Under WINDOWED `limit` is the window, and under CAPPED `scale` is the cap. Scores are kept in units of log2, and the
// softmax is taken piece by piece: `top` is the largest score so far, or a little less, and sums are relative to it.

@group(0) @binding(3) var<storage> pages: array<u32>;

const HEADS = COLUMNS / HEAD;
const GROUP = HEADS / KEY_HEADS;
const HEAD_QUADS = HEAD / 4;
const VALUE_QUADS = VALUE_HEAD / 4;
const LOG2_E = 1.4426950408889634;
const NO_SCORE = -3e38;

// Set first. Under PAGED it chooses the page table.
var<private> batch: u32;

fn query_row(row: u32) -> u32 {
    return select(batch * launch.most_rows + row, row, PAGED);
}

fn last_key_of(row: u32) -> u32 {
    if PAGED {
        return indices[row];
    } else if LENGTHS {
        return clamp(indices[batch], 1, launch.count) - 1;
    }
    return select(launch.count - 1, launch.count - launch.most_rows + row, CAUSAL);
}

// The keys that one or more rows see.
struct Span {
    first: u32,
    last: u32,
}

fn span_of(first_row: u32, last_row: u32) -> Span {
    if WINDOWED {
        return Span(max(last_key_of(first_row) + 1, launch.limit) - launch.limit, last_key_of(last_row));
    }
    return Span(0, last_key_of(last_row));
}

fn is_in(span: Span, key: u32) -> bool {
    return (!WINDOWED | (key >= span.first)) & (key <= span.last);
}

// Any position may be asked for, but only those in use give a row that may be read.
fn cache_row(position: u32) -> u32 {
    if PAGED {
        let page = pages[batch * launch.count + min(position / PAGE_ROWS, launch.count - 1)];
        return page * PAGE_ROWS + position % PAGE_ROWS;
    }
    return batch * launch.count + position;
}

// Drivers' tanh may be off by 2^-11, which the cap would magnify. NaN stays NaN.
fn capped(score: f32) -> f32 {
    if CAPPED {
        let exponent = score * (2 / launch.scale);
        return launch.scale * LOG2_E * (1 - 2 / (exp2(select(exponent, 64, exponent > 64)) + 1));
    }
    return score;
}
