#version 460
#extension GL_EXT_maximal_reconvergence : require
#extension GL_KHR_shader_subgroup_ballot : require

layout(local_size_x = 8) in;
layout(binding = 0) coherent buffer Out { uint results[][8]; };
layout(push_constant) uniform Push { uint three; };
const bool ALWAYS = true;

// Appends the lanes that are here together to a row.
void meet(uint row) {
    uint before = results[row][gl_LocalInvocationIndex];
    results[row][gl_LocalInvocationIndex] = before * 257 + subgroupBallot(true).x;
}

uint search(uint key, uint row) {
    for (uint i = 0;; i++) {
        for (uint j = 0; j < three; j++) {
            if (i * three + j == key) {
                meet(row);
                return i;
            }
        }
    }
}

void main() [[maximally_reconverges]] {
    uint lane = gl_LocalInvocationIndex, key = lane * 5 % 3;

    // A waterfall loop, whose only way out is the block that must stay in it.
    for (;;) {
        if (key == subgroupBroadcastFirst(key)) {
            meet(0);
            results[1][lane] = subgroupBroadcastFirst(key);
            break;
        }
    }
    meet(2);

    // A loop that is short enough to be unrolled.
    for (uint i = 0; i < 2; i++) {
        if (i == key) {
            meet(3);
            break;
        }
    }
    meet(4);

    // Lanes that continue meet the others in the step, and not before.
    for (uint i = 0; i < three + key; meet(5), i++) {
        if ((lane >> i & 1) != 0)
            continue;
        meet(6);
    }

    // A return from two loops, from within a third that it does not leave.
    for (uint i = 0; i < three; i++) {
        if (i == key) {
            search(lane / 4 * 4, 7);
            meet(8);
            break;
        }
    }

    // A loop of its own on the way out, and one that never repeats.
    for (uint i = 0;; i++) {
        if (i == key) {
            for (uint j = 0; j <= lane % 2; j++)
                meet(9);
            do {
                meet(10);
            } while (!ALWAYS);
            break;
        }
    }

    // Lanes take turns, with no subgroup operation on their way out.
    for (;;) {
        if (subgroupElect()) {
            results[16][0] = results[16][0] * 8 + lane;
            subgroupMemoryBarrierBuffer();
            break;
        }
    }

    for (uint i = 0; i < three; i++) {
        switch ((lane + i) % 4) {
        case 0:
            meet(11);
            continue;
        case 1:
            if (lane > 3)
                break;
            meet(12);
            break;
        case 2:
            if (i == 2) {
                meet(13);
                return;
            }
        }
        meet(14);
    }
    meet(15);
}
