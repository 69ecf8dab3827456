struct Entry {
    bool used;
    uvec2 key;
};

// Too large to select from, so it is indexed in memory, on both sides of a trace.
struct Log {
    uint count;
    Entry entries[7];
};

struct Tally {
    uint bins[3];
    bool odd;
};

uint mixIn(uint digest, uint x) {
    return (digest ^ x) * 0x01000193u + (digest >> 27);
}
