// Attention for many rows by attention_teams.wgsl. A team takes SHARED rows of one head. All teams of a workgroup go
// through the same keys, so that one trip to memory serves them all.

fn run(group: vec3u, thread: u32) {
    const QUERIES = TEAMS * SHARED;
    batch = group.z;
    let head = group.x;
    let row_total = row_count();
    let blocks = (row_total + QUERIES - 1) / QUERIES;
    if group.y >= blocks {
        return;
    }
    // Later queries have more keys, so they start first.
    let first_query = (blocks - 1 - group.y) * QUERIES;
    let first_row = first_query + thread / TEAM * SHARED;
    var queries: array<Query, SHARED>;
    @unroll for (var q = 0u; q < SHARED; q++) {
        let row = min(first_row + q, row_total - 1);
        queries[q] = start_query(query_row(row) * HEADS + head, span_of(row, row), thread);
    }
    let span = span_of(first_query, min(first_query + QUERIES, row_total) - 1);
    @no_unroll for (var key = span.first - span.first % TEAM_KEYS; key <= span.last; key += TEAM_KEYS) {
        take_keys(&queries, head / GROUP, key, span, thread);
    }
    let own = own_quads(thread);
    @unroll for (var q = 0u; q < SHARED; q++) {
        @unroll for (var i = 0u; i < 2; i++) {
            if first_row + q < row_total && own[i] < VALUE_QUADS {
                output[(query_row(first_row + q) * HEADS + head) * VALUE_QUADS + own[i]] = queries[q].sums[i] / queries[q].total;
            }
        }
    }
}
