#include "render/marks.h"

void mark_bytes_scalar(const char *data, size_t words, const struct byte_set *set, uint64_t *marks)
{
    bool is_in_set[256] = {0};
    for (size_t i = 0; i < set->count; i++)
        is_in_set[(unsigned char)set->bytes[i]] = true;
    for (size_t word = 0; word < words; word++) {
        marks[word] = 0;
        for (unsigned bit = 0; bit < 64; bit++)
            marks[word] |= (uint64_t)is_in_set[(unsigned char)*data++] << bit;
    }
}

#if defined __x86_64__
#include "base/avx512.h"

void mark_bytes_baseline(const char *data, size_t words, const struct byte_set *set, uint64_t *marks)
{
    __m128i wanted[BYTE_SET_LIMIT];
    for (size_t i = 0; i < set->count; i++)
        wanted[i] = _mm_set1_epi8(set->bytes[i]);
    for (size_t word = 0; word < words; word++) {
        uint64_t bits = 0;
        for (unsigned bit = 0; bit < 64; bit += 16, data += 16) {
            __m128i bytes = _mm_loadu_si128((const void *)data), found = _mm_setzero_si128();
            for (size_t i = 0; i < set->count; i++)
                found = _mm_or_si128(found, _mm_cmpeq_epi8(bytes, wanted[i]));
            bits |= (uint64_t)_mm_movemask_epi8(found) << bit;
        }
        marks[word] = bits;
    }
}

__attribute__((target("avx2"))) static void mark_bytes_avx2(const char *data, size_t words,
                                                            const struct byte_set *set, uint64_t *marks)
{
    __m256i wanted[BYTE_SET_LIMIT];
    size_t count = set->count;
    for (size_t i = 0; i < count; i++)
        wanted[i] = _mm256_set1_epi8(set->bytes[i]);
    for (size_t word = 0; word < words; word++, data += 64) {
        __m256i low = _mm256_loadu_si256((const void *)data),
                high = _mm256_loadu_si256((const void *)(data + 32));
        __m256i in_low = _mm256_setzero_si256(), in_high = in_low;
        for (size_t i = 0; i < count; i++) {
            in_low = _mm256_or_si256(in_low, _mm256_cmpeq_epi8(low, wanted[i]));
            in_high = _mm256_or_si256(in_high, _mm256_cmpeq_epi8(high, wanted[i]));
        }
        marks[word] =
            (uint32_t)_mm256_movemask_epi8(in_low) | (uint64_t)(uint32_t)_mm256_movemask_epi8(in_high) << 32;
    }
}

/* Looks each byte up by its low six bits. Returns false, having done nothing, if two of the set share them.
 */
static AVX512 bool mark_bytes_avx512(const char *data, size_t words, const struct byte_set *set,
                                     uint64_t *marks)
{
    __m512i table = (__m512i)(BYTE_PLACES ^ 1); /* no byte equals what it finds here */
    uint64_t taken = 0;
    for (size_t i = 0; i < set->count; i++) {
        uint64_t place = UINT64_C(1) << (set->bytes[i] & 63);
        if (taken & place)
            return false;
        taken |= place;
        table = _mm512_mask_set1_epi8(table, place, set->bytes[i]);
    }
    for (size_t word = 0; word < words; word++, data += 64) {
        __m512i bytes = _mm512_loadu_si512(data);
        marks[word] = _mm512_cmpeq_epi8_mask(bytes, _mm512_permutexvar_epi8(bytes, table));
    }
    return true;
}

void mark_bytes(const char *data, size_t words, const struct byte_set *set, uint64_t *marks)
{
    if (!has_avx512() || !mark_bytes_avx512(data, words, set, marks))
        (__builtin_cpu_supports("avx2") ? mark_bytes_avx2 : mark_bytes_baseline)(data, words, set, marks);
}
#else
#if defined __aarch64__
#include <arm_neon.h>

/* Each byte that is found keeps a bit of its own, and sums of neighbours gather the bits. */
void mark_bytes_baseline(const char *data, size_t words, const struct byte_set *set, uint64_t *marks)
{
    uint8x16_t own_bits = vreinterpretq_u8_u64(vdupq_n_u64(0x8040201008040201));
    for (size_t word = 0; word < words; word++) {
        uint8x16_t found[4];
        for (size_t part = 0; part < 4; part++, data += 16) {
            uint8x16_t bytes = vld1q_u8((const uint8_t *)data), any = vdupq_n_u8(0);
            for (size_t i = 0; i < set->count; i++)
                any = vorrq_u8(any, vceqq_u8(bytes, vdupq_n_u8((uint8_t)set->bytes[i])));
            found[part] = vandq_u8(any, own_bits);
        }
        uint8x16_t sums = vpaddq_u8(vpaddq_u8(found[0], found[1]), vpaddq_u8(found[2], found[3]));
        marks[word] = vgetq_lane_u64(vreinterpretq_u64_u8(vpaddq_u8(sums, sums)), 0);
    }
}
#else
void mark_bytes_baseline(const char *data, size_t words, const struct byte_set *set, uint64_t *marks)
{
    mark_bytes_scalar(data, words, set, marks);
}
#endif

void mark_bytes(const char *data, size_t words, const struct byte_set *set, uint64_t *marks)
{
    mark_bytes_baseline(data, words, set, marks);
}
#endif
