// Needs: subgroups
// As wgpu does, this file leaves out `enable subgroups`.

fn test_subgroup_reductions() {
    put(subgroupAdd(word())); put_reals(subgroupAdd(reals())); put_int(subgroupMul(int() | 1));
    put(subgroupMin(word())); put_int(subgroupMin(int())); put_real(subgroupMin(real()));
    put(subgroupMax(word())); put_ints(subgroupMax(ints())); put_real(subgroupMax(real()));
    put(subgroupAnd(word() | 0xff00)); put(subgroupOr(word() & 0xff00)); put_int(subgroupXor(int()));
}

fn test_subgroup_scans() {
    put(subgroupInclusiveAdd(word())); put_real(subgroupExclusiveAdd(real()));
    put_real(subgroupInclusiveMul(real())); put(subgroupExclusiveMul(word() | 1));
}

fn test_subgroup_votes() {
    put_flag(subgroupAll(me != 3)); put_flag(subgroupAny(me == 3)); put_words(subgroupBallot(flag()));
    put_words(subgroupBallot());
}

fn test_subgroup_exchanges() {
    put(subgroupBroadcast(word(), 2u)); put_reals(subgroupBroadcastFirst(reals()));
    put_int(subgroupShuffle(int(), word() % 4)); put_real(subgroupShuffleXor(real(), 3u));
    let up = subgroupShuffleUp(word(), 1u); let down = subgroupShuffleDown(word(), 1u);
    put(select(0, up, me % 4 != 0)); put(select(0, down, me % 4 != 3));
}

fn test_quad_exchanges() {
    put(quadBroadcast(word(), 2u)); put_real(quadSwapX(real())); put_ints(quadSwapY(ints()));
    put(quadSwapDiagonal(word()));
}

var<workgroup> mailbox: array<u32, INVOCATIONS>;

fn test_subgroup_barriers() {
    mailbox[me] = word();
    subgroupBarrier();
    put(mailbox[me ^ 1]);
}
