/* The hybrid of repeated and bit-packed runs that holds levels, dictionary indexes and booleans.
 * The bytes are padded, and outlive the decoder. Reads are false if they run out. */
#pragma once

#include "parquet/thrift.h"

struct runs {
    struct thrift in;
    const char *packed; /* NULL in a repeated run */
    uint64_t bit, left;
    uint32_t value;
    uint8_t width;
    bool is_high_bit_first;
};

/* The width is at most 32. */
struct runs runs_of(struct span bytes, unsigned width);

/* The deprecated BIT_PACKED: one run with no head, highest bit first. The width is not 0. */
struct runs runs_of_old_levels(struct span bytes, unsigned width);

/* Also false for a number that is not below `limit`. */
bool runs_read(struct runs *runs, size_t count, uint64_t limit, uint32_t *out);

/* Also false for a level above `max`. Adds to `matches` how many equal `wanted`. */
bool runs_read_levels(struct runs *runs, size_t count, uint8_t max, uint8_t wanted, uint8_t *out,
                      size_t *matches);
