// Kernels for workgroups of several threads. Each item reads one word and writes four.
// WIDTH, X and Y are given on the command line; a group has X × Y items.
#pragma OPENCL EXTENSION cl_khr_fp16 : enable

#define SIZE (X * Y)
#define KERNEL(name)                                                                        \
    __attribute__((intel_reqd_sub_group_size(WIDTH), reqd_work_group_size(X, Y, 1)))        \
    kernel void name(global const uint *input, global uint4 *output)
#define ITEM                                                \
    const uint id = get_local_id(1) * X + get_local_id(0); \
    const uint at = get_group_id(0) * SIZE + id, a = input[at]

KERNEL(reverse) {
    ITEM;
    local uchar bytes[SIZE];
    local ushort words[SIZE];
    local uint4 vectors[SIZE];
    bytes[id] = a, words[id] = a >> 8, vectors[id] = (uint4)(a, a + 1, a + 2, id);
    barrier(CLK_LOCAL_MEM_FENCE);
    const uint4 vector = vectors[SIZE - 1 - id];
    output[at] = (uint4)(bytes[SIZE - 1 - id], words[SIZE - 1 - id], vector.x ^ vector.y ^ vector.z, vectors[5].x + vector.w);
}

KERNEL(prefix_sum) {
    ITEM;
    local uint sums[SIZE];
    sums[id] = a;
    barrier(CLK_LOCAL_MEM_FENCE);
#pragma unroll 1
    for (uint step = 1; step < SIZE; step *= 2) {
        const uint earlier = id >= step ? sums[id - step] : 0;
        barrier(CLK_LOCAL_MEM_FENCE);
        sums[id] += earlier;
        barrier(CLK_LOCAL_MEM_FENCE);
    }
    output[at] = (uint4)(sums[id], sums[SIZE - 1], get_local_id(0), get_local_id(1));
}

KERNEL(atomics) {
    ITEM;
    local uint counts[8], greatest, bits, sum;
    if (id < 8) counts[id] = 0;
    if (id == 0) greatest = bits = sum = 0;
    barrier(CLK_LOCAL_MEM_FENCE);
    atomic_inc(&counts[a % 8]);
    if (a & 1) atomic_max(&greatest, a);
    atomic_xor(&bits, a);
    for (uint seen = 0, old; (old = atomic_cmpxchg(&sum, seen, seen + a)) != seen;) seen = old;
    barrier(CLK_LOCAL_MEM_FENCE);
    output[at] = (uint4)(counts[id % 8], greatest, bits, sum);
}

KERNEL(shuffles) {
    ITEM;
    const uint lane = get_sub_group_local_id();
    // Only the first four lanes exist in every thread.
    output[at] = (uint4)(sub_group_shuffle(a, a % 4), sub_group_shuffle_xor(a, 1), sub_group_broadcast(a, 2),
                         get_sub_group_id() * WIDTH + lane);
}

KERNEL(reductions) {
    ITEM;
    uint odd = 0;
    if (a & 1) odd = sub_group_non_uniform_reduce_max(a);
    output[at] = (uint4)(sub_group_reduce_add(a), sub_group_scan_exclusive_add(a), sub_group_ballot(a & 2).x, odd);
}

KERNEL(global_exchange) {
    ITEM;
    output[at].x = a;
    barrier(CLK_GLOBAL_MEM_FENCE);
    const uint theirs = output[at - id + (id + WIDTH + 1) % SIZE].x;
    barrier(CLK_GLOBAL_MEM_FENCE);
    output[at] = (uint4)(theirs, 0, 0, 0);
}

KERNEL(halves) {
    ITEM;
    // Finite numbers, some of them denormal.
    const half x = as_half((ushort)(a & 0xBFFF)), y = as_half((ushort)(a >> 16 & 0xDFFF));
    const float wide = as_float(a & 0x87FFFFFF | 0x38000000);
    output[at] = (uint4)(as_ushort(x + y), as_ushort(x * y), as_ushort(fma(x, y, x)),
                         as_ushort(convert_half_rtz(wide)) << 16 | as_ushort(convert_half_rtp(wide)));
}
