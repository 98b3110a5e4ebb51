// What both attention kernels share. `input` holds the queries and `indices` their positions. Scores are kept in units
// of log2, and the softmax is taken piece by piece: `top` is the largest score so far, and sums are relative to it.

@group(0) @binding(3) var<storage> pages: array<u32>;

const HEADS = COLUMNS / HEAD;
const GROUP = HEADS / KEY_HEADS;
const HEAD_QUADS = HEAD / 4;
const LOG2_E = 1.4426950408889634;
const NO_SCORE = -3e38;

// Any position may be asked for, but only those in use give a row that may be read.
fn cache_row(position: u32) -> u32 {
    return pages[min(position / PAGE_ROWS, launch.count - 1)] * PAGE_ROWS + position % PAGE_ROWS;
}
