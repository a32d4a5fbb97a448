#pragma once

#include <immintrin.h>
#include <stdint.h>

/* Multiplying by all ones, with no carries, XORs each bit into every bit above it. */
__attribute__((target("pclmul"))) static inline uint64_t running_parity(uint64_t bits)
{
    return (uint64_t)_mm_cvtsi128_si64(
        _mm_clmulepi64_si128(_mm_cvtsi64_si128((int64_t)bits), _mm_set1_epi8(-1), 0));
}
