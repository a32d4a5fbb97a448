#include "rows/kernel.h"

#ifdef __x86_64__
#include "rows/kernel_clmul.h"

#define VECTOR __attribute__((target("avx512bw,bmi,bmi2,lzcnt,popcnt,pclmul")))
#define REGISTER_SIZE 64

VECTOR static inline uint64_t match(const char *p, char c)
{
    return _mm512_cmpeq_epi8_mask(_mm512_loadu_si512(p), _mm512_set1_epi8(c));
}

#include "rows/kernel_vector.h"

/* VBMI2 is not used. It marks the processors that keep their clock speed under AVX-512. */
static bool is_usable(void)
{
    return __builtin_cpu_supports("avx512bw") && __builtin_cpu_supports("avx512vbmi2") &&
           __builtin_cpu_supports("pclmul");
}

const struct kernel KERNEL_AVX512 = {"AVX-512", is_usable, scan_vector, mark_vector};
#endif
