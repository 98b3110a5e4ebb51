// The order in which gemm_matrix.wgsl reads its f16 input. A lane's columns come in runs of LANE_OCTETS octets.

// Counted in octets, of which a row has `octets` with its padding.
fn narrowed_place(row: u32, octet: u32, octets: u32) -> u32 {
    let run = octet / LANE_OCTETS;
    let chunk = row / TILE * (octets / SHARES) + run / SHARES * LANE_OCTETS + octet % LANE_OCTETS;
    return (chunk * TILE + row % TILE) * SHARES + run % SHARES;
}
