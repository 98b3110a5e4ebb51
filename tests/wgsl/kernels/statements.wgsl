// Statements, scopes, functions and pointers.

fn test_if_chains() {
    let a = word() % 5;
    if a == 0 { put(10); } else if a == 1 { put(11); } else if (a == 2) { } else { put(13); }
    if flag() { if flag() { put(1); } } else { put(2); }
}

fn test_constant_conditions() {
    const ON = true;
    if ON { put(1); } else { put(2); }
    if !ON { put(3); } else if flag() { put(4); }
    for (var i = 0u; i < 3; i++) {
        if ON && i == 1 { continue; }
        put(i);
        if ON { continue; }
        put(99);
    }
    if ON { return; }
    put(5);
}

fn test_switches() {
    const FOUR = 4;
    switch word() % 7 {
        case 0: { put(1); }
        case 1, 2, { put(2); }
        default { put(3); }
        case FOUR { if flag() { break; } put(4); }
    }
    switch int() % 3 {
        case -2, default, 2: { put(5); }
        case -1: { put(6); }
    }
    switch 3 { default: { put(7); } }
}

fn test_switch_in_loop() {
    for (var i = 0; i < 8; i++) {
        switch word() % 4 {
            case 0u { continue; }
            case 1u { break; }
            case 2u { for (var j = 0; j < 3; j++) { if flag() { break; } put_int(j); } }
            default { if i > 5 { return; } }
        }
        put_int(i);
    }
}

fn test_for_loops() {
    var total = 0u;
    for (var i = 0u; i < word() % 9; i += 1) { total += i; }
    var j = 10;
    for (; j > 0; j -= 3) { total *= 2; }
    for (j = 0; ; j++) { if j == 4 { break; } }
    for (put(1); j < 6; put(2)) { j++; }
    for (let k = 2u; total % 5 != k;) { total++; }
    put(total); put_int(j);
}

fn test_while_loops() {
    var n = word() % 50 + 1; var steps = 0u;
    while n != 1 && steps < 200 {
        n = select(3 * n + 1, n / 2, n % 2 == 0);
        steps++;
    }
    while false { put(0); }
    put(steps);
}

fn test_continuing_blocks() {
    var i = 0u;
    loop {
        let stride = word() % 3 + 1;
        if i % 2 == 1 { continue; }
        put(i);
        continuing {
            i += stride;
            if i == 4 { put(100); }
            break if i > 12 || flag() && i > 8;
        }
    }
    loop { i--; if i < 3 { break; } }
    loop { put(i); break; }
}

fn test_nested_loops() {
    for (var i = 0u; i < 4; i++) {
        var fresh = 0u;
        for (var j = 0u; j < 4; j++) {
            if j == i { continue; }
            if word() % 5 == 0 { break; }
            loop { fresh += j; continuing { for (var k = 0; k < 2; k++) { fresh++; } break if true; } }
        }
        put(fresh);
    }
}

fn test_compound_assignments() {
    var a = word(); var b = ints(); var f = reals();
    a += 3; a -= word(); a *= 5; a /= word(); a %= 1000; a |= 64; a &= word(); a ^= 9; a <<= 3; a >>= 1u; a++; a--;
    b += 1; b *= ints(); b /= int(); b >>= vec4(1u); b.x++; f *= 2; f /= real(); f -= reals();
    var on = flag(); on |= flag(); on &= flag();
    put(a); put_ints(b); put_reals(f); put_flag(on);
}

var<private> calls: u32;
fn next() -> u32 {
    calls++;
    return calls;
}

fn test_evaluation_order() {
    var slots: array<u32, 8>;
    slots[next()] += 10;
    put(next() * 100 + next()); put_words(vec4(next(), next(), next(), next())); put(slots[1]); put(calls + next());
    _ = next(); _ = &noise; _ = 1 + 2; next();
    put(calls);
}

const shade = 1u;
fn test_scopes() {
    put(shade);
    let shade = shade + 1;
    { put(shade); var shade = shade * 10; { const shade = 7; put(shade); } shade++; put(shade); }
    for (var shade = 0u; shade < 2; shade++) { let shade = shade + 50; put(shade); }
    put(shade);
}

fn first_over(limit: u32) -> i32 {
    for (var i = 0; i < 5; i++) {
        loop {
            if word() > limit { return i; }
            break;
        }
    }
    return -1;
}

@must_use
fn by_case(n: u32) -> f32 {
    switch n {
        case 0 { return 1; }
        default { if n > 2 { return 2.5; } else { return 3; } }
    }
}

fn test_returns() {
    put_int(first_over(0x80000000)); put_real(by_case(word() % 4));
}

struct Pair { key: u32, values: array<f32, 3> }

fn reversed(values: array<f32, 3>) -> array<f32, 3> {
    var result: array<f32, 3>;
    for (var i = 0; i < 3; i++) { result[2 - i] = values[i]; }
    return result;
}
fn turned(pair: Pair) -> Pair { return Pair(pair.key + 1, reversed(pair.values)); }

fn test_values_are_copied() {
    var pair = Pair(word(), array(real(), real(), real()));
    let before = pair; var other = turned(pair);
    pair.values[0] = 100; other.values[1] = 200;
    put(other.key); put_real(before.values[word() % 3]); put_real(other.values[0]); put_real(pair.values[1]);
    put_real(turned(pair).values[word() % 3]);
}

fn swap(a: ptr<function, u32>, b: ptr<function, u32>) {
    let kept = *a;
    *a = *b;
    *b = kept;
}
fn sort(list: ptr<function, array<u32, 5>>) {
    for (var i = 1; i < 5; i++) {
        for (var j = i; j > 0 && (*list)[j - 1] > list[j]; j--) {
            var low = (*list)[j]; var high = (*list)[j - 1];
            swap(&low, &high);
            (*list)[j] = low; list[j - 1] = high;
        }
    }
}

fn test_function_pointers() {
    var list = array(word(), word(), word(), word(), word());
    sort(&list);
    for (var i = 0; i < 5; i++) { put(list[i]); }
}

fn test_pointer_values() {
    var pairs: array<Pair, 3>; var index = word() % 3; var v = reals();
    let chosen = &pairs[index];
    index = 0;
    let inner = &(*chosen).values; let again = &*inner; let lanes = &v;
    chosen.key = 5; (*again)[1] = real(); inner[2] += 1; lanes.y = 3; *&v *= 2;
    for (var i = 0; i < 3; i++) { put(pairs[i].key); put_real(pairs[i].values[1] + pairs[i].values[2]); }
    put_reals((*lanes).wzyx);
}

var<private> tally = 5u;
var<private> spare: u32;
var<private> table = array(vec2(1.0, 2.0), vec2(3.0, 4.0));
var<private> blank: Pair;

fn bump(counter: ptr<private, u32>) -> u32 {
    *counter += 2;
    return *counter;
}

fn test_private_variables() {
    put(bump(&tally)); put(bump(&spare)); put(bump(&tally));
    table[word() % 2].y = real();
    put_reals(vec4(table[0], table[1])); put(blank.key); put_real(blank.values[2]);
}

@diagnostic(off, derivative_uniformity)
fn test_diagnostic_attributes() {
    put(1);
}
