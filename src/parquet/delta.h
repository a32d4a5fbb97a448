/* DELTA_BINARY_PACKED. The bytes are padded, and outlive the decoder. False means damage. */
#pragma once

#include "column/vector.h"
#include "parquet/thrift.h"

struct delta {
    struct thrift in;
    const char *widths, *packed;
    uint64_t last, min_delta, bit;
    uint32_t left; /* values in all */
    uint32_t miniblock_size, miniblocks, widths_left, left_in_miniblock;
    uint8_t width;
    bool has_begun;
};

bool delta_open(struct delta *delta, struct span bytes);

/* Sums wrap at 64 bits; those of a narrower column are right in their low bits. */
bool delta_read(struct delta *delta, size_t count, union value *out);

/* The bytes that follow a decoder's numbers, found without unpacking them. Call it before any read. */
bool delta_following(struct delta delta, struct span *following);
