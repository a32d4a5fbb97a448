/* For code that uses AVX-512 on bytes, on x86-64. Every processor with VBMI2 has the rest. */
#pragma once

#include "base/error.h"

#include <immintrin.h>
#include <stdbool.h>
#include <stdint.h>

#define AVX512                                                                                               \
    __attribute__((                                                                                          \
        target("avx512f,avx512bw,avx512vl,avx512dq,avx512cd,avx512vbmi,avx512vbmi2,bmi,bmi2,popcnt")))

typedef uint8_t byte_lanes __attribute__((vector_size(64)));

#define EIGHT_FROM(n) (n), (n) + 1, (n) + 2, (n) + 3, (n) + 4, (n) + 5, (n) + 6, (n) + 7
#define BYTE_PLACES                                                                                          \
    ((byte_lanes){EIGHT_FROM(0), EIGHT_FROM(8), EIGHT_FROM(16), EIGHT_FROM(24), EIGHT_FROM(32),              \
                  EIGHT_FROM(40), EIGHT_FROM(48), EIGHT_FROM(56)})

/* VBMI2 also marks the processors that keep their clock speed under AVX-512. */
static inline bool has_avx512(void)
{
    return __builtin_cpu_supports("avx512vbmi2") && __builtin_cpu_supports("avx512bw") &&
           __builtin_cpu_supports("avx512vl");
}

/* Writes the bytes whose bit is set, and perhaps others up to 64 in all. Returns where those end. */
ALWAYS_INLINE AVX512 char *store_kept(char *out, __m512i bytes, uint64_t kept)
{
    _mm512_storeu_si512(out, _mm512_mask_compress_epi8(bytes, kept, bytes));
    return out + __builtin_popcountll(kept);
}
