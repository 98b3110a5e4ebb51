// The keys of attention_row.wgsl, weighed by attention_teams.wgsl.

fn weigh_keys(task: Task, thread: u32) {
    let team = thread / TEAM;
    var queries: array<Query, SHARED>;
    @unroll for (var head = 0u; head < SHARED; head++) {
        queries[head] = start_query(query_of(task, head), task.span, thread);
    }
    var first_key = task.first_key;
    loop {
        take_keys(&queries, task.key_head, first_key + team * TEAM_KEYS, task.span, thread);
        first_key += task.parts * TURN_KEYS;
        if first_key > task.span.last {
            break;
        }
    }
    let own = own_quads(thread);
    @unroll for (var head = 0u; head < SHARED; head++) {
        @unroll for (var i = 0u; i < 2; i++) {
            if own[i] < VALUE_QUADS {
                team_sums[team][head][own[i]] = queries[head].sums[i];
            }
        }
        if own.x == 0 {
            team_totals[team][head] = vec2f(queries[head].top, queries[head].total);
        }
    }
}
