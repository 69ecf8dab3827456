// Kernels for IGC to compile. Each work item reads four words, a to d, and writes four.
// `references.rs` has the same functions in Rust.

#pragma OPENCL FP_CONTRACT OFF

#define KERNEL(name, ...)                                                                   \
    __attribute__((intel_reqd_sub_group_size(LANES))) __attribute__((reqd_work_group_size(LANES, 1, 1))) \
    kernel void name(global const uint *in, global uint *out) {                             \
        uint id = get_group_id(0) * LANES + get_sub_group_local_id();                       \
        uint a = in[4 * id], b = in[4 * id + 1], c = in[4 * id + 2], d = in[4 * id + 3];    \
        uint4 r = 0;                                                                        \
        __VA_ARGS__                                                                         \
        vstore4(r, id, out);                                                                \
    }

// Two 64-bit views of the input, and the 64-bit results.
#define X upsample(a, b)
#define Y upsample(c, d)
#define WIDE(first, second) r = as_uint4((ulong2)(first, second));
// A float of moderate size and either sign.
#define REAL(word) ((float)((int)(word) >> 8) * 0x1p-16f)
// Past the results, for atomics.
#define SHARED (out + 4 * ITEMS)

KERNEL(add_subtract, r = (uint4)(a + b, a - b, a + b + c, abs((int)d));)
KERNEL(logic, r = (uint4)((a & b) | (~a & c), a ^ b ^ d, ~(a | c), bitselect(b, c, d));)
KERNEL(shifts, r = (uint4)(a << b, a >> c, (int)a >> d, rotate(a, b));)
KERNEL(bit_counts, r = (uint4)(clz(a), ctz(b), popcount(c), (d >> 7) & 0x7ff);)
KERNEL(multiply, r = (uint4)(a * b, mul_hi(a, b), mul_hi((int)c, (int)d), (ushort)a * c + d);)
KERNEL(uniform_multiply, ulong x = upsample(in[0], in[1]), y = upsample(in[2], in[3]); WIDE(x * y, x + y))
KERNEL(divide_unsigned, r = (uint4)(a / (b | 1), a % (b | 1), c / 7, d % 1000);)
KERNEL(divide_signed,
    int divisor = ((int)b >> 1 | 2) - 1;
    r = as_uint4((int4)((int)a / divisor, (int)a % divisor, (int)c / -9, (int)d % 16));)
KERNEL(min_max, r = (uint4)(min(a, b), max((int)a, (int)b), clamp((int)c, -99, 99), a < d ? b : c);)
KERNEL(saturate,
    r = (uint4)(add_sat(a, b), sub_sat((int)a, (int)c), convert_uchar_sat((int)d), rhadd(a, b));)
KERNEL(narrow_integers,
    r = (uint4)((char)((char)a * (char)b), (ushort)((ushort)a + (ushort)c), (short)b >> (c & 7),
                (uchar)d < (uchar)a);)
KERNEL(narrow_memory,
    r.x = ((global const uchar *)in)[a & 255];
    r.y = ((global const short *)in)[b & 127];
    ((global uchar *)SHARED)[id] = c;
    ((global ushort *)SHARED)[ITEMS + id] = d;)

KERNEL(wide_add, WIDE(X + Y, X - Y))
KERNEL(wide_multiply, WIDE(X * Y, mul_hi(X, Y)))
KERNEL(wide_shifts, WIDE(X << c, (long)X >> d))
KERNEL(wide_compare, r = (uint4)(X < Y, (long)X >= (long)Y, X == Y, clz(X));)
KERNEL(wide_divide, WIDE(X / (Y | 1), (long)X % (long)(Y >> 20 | 1)))

KERNEL(float_arithmetic,
    float x = REAL(a), y = REAL(b), z = REAL(c);
    r = as_uint4((float4)(x + y, x * z, fma(x, y, z), fabs(y) - z));)
KERNEL(float_compare,
    float x = as_float(a), y = as_float(b);
    r = (uint4)(x < y, x != y, isunordered(x, y), as_uint(fmax(REAL(c), fmin(REAL(d), 3.0f))));)
KERNEL(float_round, float x = REAL(a); r = as_uint4((float4)(floor(x), ceil(x), rint(x), trunc(x)));)
KERNEL(float_divide,
    r.x = as_uint(REAL(a) / (fabs(REAL(b)) + 1));
    r.y = as_uint(sqrt(fabs(REAL(c))));
    r.z = as_uint(as_float(d >> 2) / as_float(a >> 2 | 0x100));)
KERNEL(float_denormals,
    float x = as_float(a & 0x807fffff), y = as_float(b & 0x80ffffff);
    r = as_uint4((float4)(x + y, y * 0.25f, x * 0x1p20f, fma(x, 3.0f, y)));)
KERNEL(to_float,
    r = as_uint4((float4)((float)a, (float)(int)b, convert_float_rtz(c), (float)(long)X));)
KERNEL(from_float,
    r = (uint4)((int)REAL(a), convert_int_sat(as_float(b)), convert_uint_sat(as_float(c)),
                convert_int_rte(REAL(d)));)
KERNEL(halves,
    ushort bits = b & 0xbfff, packed;
    vstore_half(REAL(a), 0, (private half *)&packed);
    r.x = packed;
    r.y = as_uint(vload_half(0, (private half *)&bits));)
// The results are coarse, since the accuracy of `math` is not documented.
KERNEL(approximate_math,
    float x = (a & 15) + 1;
    r = convert_uint4((float4)(native_exp2(x), native_log2(x * x), native_sin(x) + 1,
                               native_rsqrt(x)) * 10 + 0.25f);)
#ifdef cl_khr_fp64
KERNEL(doubles,
    double x = (int)a, y = REAL(b);
    r.xy = as_uint2(fma(x, y, 0.1) + x * 0.3);
    r.z = as_uint((float)(x * y));
    r.w = (int)(y * 1000) + (x < y);)
#endif

KERNEL(branches,
    if (a & 1) {
        r.x = in[b & 63];
        if (c & 2) r.y = in[r.x & 63];
    } else if (d & 4) {
        r.z = in[c & 63] + 1;
    } else {
        r.w = in[d & 63] + 2;
    })
KERNEL(collatz, for (uint n = a % 1000 + 1; n != 1; r.x++) { n = n & 1 ? 3 * n + 1 : n / 2; r.y = max(r.y, n); })
KERNEL(nested_loops,
    for (uint i = 0; i < (a & 7); i++) {
        if (b >> i & 1) continue;
        for (uint j = 0; j < (c & 15); j++) {
            r.x += in[i + j];
            if ((r.x & 15) == 3) goto done;
            if ((r.x & 7) == 1) break;
        }
        r.y++;
    }
    r.z = 1;
    done:;)
KERNEL(switch_in_loop,
    for (uint i = 0; i < in[0] % 5 + 3; i++) {
        switch (a >> 3 * i & 7) {
        case 0: r.x += in[i];
        case 1: r.y ^= b; break;
        case 4: r.z += in[c & 63]; break;
        case 6: r.w = r.w * 3 + d; break;
        default: r.x++;
        }
    })
KERNEL(early_return, if (a & 2) return; r = (uint4)(d, c, b, a);)
KERNEL(lane_exchange,
    r = (uint4)(sub_group_broadcast(a, 3), intel_sub_group_shuffle(b, c & 7),
                sub_group_reduce_add(d), sub_group_any(a < 99));)

KERNEL(atomic_counters,
    atomic_add(SHARED + (a & 3), b);
    atomic_inc(SHARED + 4 + (a & 1));
    atomic_sub(SHARED + 6 + (a & 1), c);
    atomic_max(SHARED + 8 + (b & 3), c);
    atomic_min((global int *)SHARED + 12 + (b & 3), (int)d);
    atomic_or(SHARED + 16 + (c & 1), d & a & b);
    atomic_xor(SHARED + 18, a);)
KERNEL(atomic_results,
    r.x = atomic_xchg(SHARED + id, a);
    r.y = atomic_cmpxchg(SHARED + id, b & 1 ? a : b, c);
    r.z = atomic_and(SHARED + id, d);
    r.w = atomic_dec(SHARED + id);)
KERNEL(atomic_retry,
    global uint *sum = SHARED + (a & 3);
    for (uint seen = 0, expected = 1; seen != expected;) {
        expected = seen;
        seen = atomic_cmpxchg(sum, expected, expected + b);
    })

#define PRIVATE_ARRAY(length)                                   \
    uint array[length];                                         \
    for (uint i = 0; i < length; i++) array[i] = a * i + b;     \
    array[c % length] = d;                                      \
    r = (uint4)(array[a % length], array[b % length], array[in[0] % length], array[1]);
KERNEL(small_private_array, PRIVATE_ARRAY(8))
KERNEL(large_private_array, PRIVATE_ARRAY(200))
KERNEL(spills,
    uint live[160];
    _Pragma("unroll") for (uint i = 0; i < 160; i++) live[i] = in[(id + i) & 255] ^ i;
    for (uint turn = 0; turn < (a & 3); turn++) {
        _Pragma("unroll") for (uint i = 0; i < 160; i++) live[i] += live[(i + 77) % 160] >> 3;
    }
    _Pragma("unroll") for (uint i = 0; i < 160; i++) r.x = rotate(r.x, 1u) ^ live[i];)
