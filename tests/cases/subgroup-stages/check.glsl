#extension GL_KHR_shader_subgroup_arithmetic : require
#extension GL_KHR_shader_subgroup_ballot : require
#extension GL_KHR_shader_subgroup_shuffle : require

// Gives `x % 5`, whichever lanes share the subgroup, or 1000 if something is amiss.
uint check(uint x) {
    uvec4 everyone = subgroupBallot(true);
    uint own;
    for (;;) {
        if (x % 5 == subgroupBroadcastFirst(x % 5)) {
            own = subgroupMax(x % 5);
            break;
        }
    }
    bool good = subgroupBallot(true) == everyone && subgroupShuffle(x, gl_SubgroupInvocationID) == x;
    return good && subgroupExclusiveAdd(1) == bitCount(everyone.x & gl_SubgroupLtMask.x) ? own : 1000;
}
