/* Numbers packed lowest bit first. Kernels read up to PADDING bytes past the last one. */
#pragma once

#include "column/vector.h"

/* Unpacks `count` numbers of 0 to 32 bits that start at bit `first`, and returns the largest. */
typedef uint32_t unpack_function(const char *data, uint64_t first, unsigned width, size_t count,
                                 uint32_t *out);

/* With the best instructions that this processor has. */
unpack_function unpack_bits;
unpack_function unpack_bits_scalar;

/* One number of 0 to 64 bits. */
static inline uint64_t bits_at(const char *data, uint64_t first, unsigned width)
{
    uint64_t bits = load64(data + first / 8) >> first % 8;
    if (width <= 56)
        return bits & ((UINT64_C(1) << width) - 1);
    bits |= load64(data + first / 8 + 8) << 1 << (63 - first % 8);
    return bits & UINT64_MAX >> (64 - width);
}
