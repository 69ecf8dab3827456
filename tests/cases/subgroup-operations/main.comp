#version 460
#extension GL_EXT_shader_explicit_arithmetic_types : require
#extension GL_EXT_shader_subgroup_extended_types_int8 : require
#extension GL_EXT_shader_subgroup_extended_types_int16 : require
#extension GL_EXT_shader_subgroup_extended_types_int64 : require
#extension GL_EXT_shader_subgroup_extended_types_float16 : require
#extension GL_KHR_shader_subgroup_arithmetic : require
#extension GL_KHR_shader_subgroup_ballot : require
#extension GL_KHR_shader_subgroup_clustered : require
#extension GL_KHR_shader_subgroup_quad : require
#extension GL_KHR_shader_subgroup_rotate : require
#extension GL_KHR_shader_subgroup_shuffle : require
#extension GL_KHR_shader_subgroup_shuffle_relative : require
#extension GL_KHR_shader_subgroup_vote : require

layout(local_size_x = 8) in;
layout(binding = 0) buffer Out { uint results[][8]; };
uint row = 0;

void put(uint x) { results[row++][gl_LocalInvocationIndex] = x; }
void put(int x) { put(uint(x)); }
void put(bool x) { put(uint(x)); }
void put(int8_t x) { put(int(x)); }
void put(uint16_t x) { put(uint(x)); }
void put(int64_t x) { put(uint(x) ^ uint(x >> 32) * 3u); }
void put(float x) { put(floatBitsToUint(x + 64)); }
void put(float16_t x) { put(float(x)); }
void put(uvec2 x) { put(x.x * 3u + x.y); }

#define SCANS(OP, x) put(subgroup##OP(x)); put(subgroupInclusive##OP(x)); \
    put(subgroupExclusive##OP(x)); put(subgroupClustered##OP(x, 4));
#define ARITHMETIC(x) SCANS(Add, x) SCANS(Mul, x) SCANS(Min, x) SCANS(Max, x)
#define BITWISE(x) SCANS(And, x) SCANS(Or, x) SCANS(Xor, x)
#define MOVES(x) put(subgroupShuffle(x, lane * 3 % 8)); put(subgroupBroadcast(x, 5)); \
    put(subgroupShuffleXor(x, 6)); put(subgroupClusteredRotate(x, 3, 8)); put(subgroupQuadBroadcast(x, 2));
#define VOTES(x) put(subgroupBroadcastFirst(x)); put(subgroupAllEqual(x)); \
    put(subgroupAllEqual(subgroupBroadcastFirst(x)));

void main() {
    uint lane = gl_SubgroupInvocationID, u = (gl_LocalInvocationIndex + 3) * 0x9e3779b1u;
    int i = int(u);
    bool b = (u & 0x300) != 0;
    int8_t i8 = int8_t(u >> 9);
    uint16_t u16 = uint16_t(u >> 5);
    int64_t i64 = int64_t(i) * 0x12345677;
    float f = float(i >> 29) + 0.5;
    float16_t h = float16_t((i >> 30) * 2 + 1);
    uvec2 v = uvec2(u, u >> 20);

    put(lane);
    put(gl_SubgroupEqMask.x);
    put(gl_SubgroupLtMask.x);
    put(gl_SubgroupLeMask.x);
    put(gl_SubgroupSize - subgroupBallotBitCount(gl_SubgroupGtMask));
    put(gl_SubgroupSize - bitCount(gl_SubgroupGeMask.x) + gl_SubgroupGeMask.y);
    put(gl_SubgroupSize - subgroupBallotBitCount(uvec4(~0u)));
    MOVES(u) MOVES(b) MOVES(i8) MOVES(u16) MOVES(i64) MOVES(f) MOVES(h) MOVES(v)
    put(subgroupQuadSwapHorizontal(u));
    put(subgroupQuadSwapVertical(u));
    put(subgroupQuadSwapDiagonal(u));
    uint up = subgroupShuffleUp(u, 2), down = subgroupShuffleDown(u, 3), rotated = subgroupRotate(u, 1);
    put(lane >= 2 ? up : 0);
    put(lane < 5 ? down : 0);
    put(lane < 7 ? rotated : 0);
    put(subgroupAllEqual(uintBitsToFloat(lane << 31)));  // Zeros of both signs are equal.

    if (lane == 0 || lane == 5)
        return;
    uvec4 ballot = subgroupBallot(b);
    put(ballot.xy);
    put(subgroupInverseBallot(ballot));
    put(subgroupBallotBitExtract(ballot, 7 - lane));
    put(subgroupBallotBitCount(ballot));
    put(subgroupBallotInclusiveBitCount(ballot));
    put(subgroupBallotExclusiveBitCount(ballot));
    put(subgroupBallotFindLSB(ballot));
    put(subgroupBallotFindMSB(ballot));
    put(subgroupElect());
    put(subgroupAny(lane == 5));
    put(subgroupAny(lane == 6));
    put(subgroupAll(lane != 5));
    put(subgroupAll(lane != 6));
    VOTES(u) VOTES(b) VOTES(i8) VOTES(u16) VOTES(i64) VOTES(f) VOTES(h) VOTES(v)
    ARITHMETIC(u) ARITHMETIC(i) ARITHMETIC(i8) ARITHMETIC(u16) ARITHMETIC(i64) ARITHMETIC(f) ARITHMETIC(h)
    BITWISE(u) BITWISE(b) BITWISE(i8) BITWISE(i64) SCANS(Add, v)
}
