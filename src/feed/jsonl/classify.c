#include "feed/jsonl/classify.h"

/* `bits_of` gathers one bit from each lane of a comparison. */
#define DEFINE_CLASSIFIER(name, width, bits_of)                                                              \
    static void name(const char *data, size_t words, const struct byte_set *set, uint64_t *stops,            \
                     uint64_t *others)                                                                       \
    {                                                                                                        \
        typedef unsigned char lanes __attribute__((vector_size(width), aligned(1), may_alias));              \
        lanes wanted[BYTE_SET_LIMIT];                                                                        \
        size_t count = set->count;                                                                           \
        for (size_t i = 0; i < count; i++)                                                                   \
            wanted[i] = (lanes){0} + (unsigned char)set->bytes[i];                                           \
        for (size_t word = 0; word < words; word++) {                                                        \
            uint64_t stop_bits = 0, other_bits = 0;                                                          \
            for (unsigned bit = 0; bit < 64; bit += (width), data += (width)) {                              \
                lanes bytes = *(const lanes *)data;                                                          \
                lanes found = (lanes)((bytes < ' ') | (bytes == '"') | (bytes == '\\'));                     \
                for (size_t i = 0; i < count; i++)                                                           \
                    found |= (lanes)(bytes == wanted[i]);                                                    \
                stop_bits |= bits_of(found) << bit;                                                          \
                other_bits |= bits_of(bytes - '0' > 9) << bit;                                               \
            }                                                                                                \
            stops[word] = stop_bits;                                                                         \
            others[word] = other_bits;                                                                       \
        }                                                                                                    \
    }

#ifdef __x86_64__
#include "base/avx512.h"

#define BITS_OF_64(lanes) ((uint64_t)_mm512_movepi8_mask((__m512i)(lanes)))
#define BITS_OF_32(lanes) ((uint64_t)(uint32_t)_mm256_movemask_epi8((__m256i)(lanes)))
#define BITS_OF_16(lanes) ((uint64_t)_mm_movemask_epi8((__m128i)(lanes)))

__attribute__((target("avx512bw"))) DEFINE_CLASSIFIER(classify_avx512, 64, BITS_OF_64)

    __attribute__((target("avx2"))) DEFINE_CLASSIFIER(classify_avx2, 32, BITS_OF_32)

        static bool has_avx2(void)
{
    return __builtin_cpu_supports("avx2");
}
#else
typedef uint64_t lane_halves __attribute__((vector_size(16)));

/* The product gathers the lowest bits of eight bytes in its top byte. */
static inline uint64_t bits_of_halves(lane_halves halves)
{
    const uint64_t lowest = 0x0101010101010101, gather = 0x0102040810204080;
    return (halves[0] & lowest) * gather >> 56 | (halves[1] & lowest) * gather >> 56 << 8;
}

#define BITS_OF_16(lanes) bits_of_halves((lane_halves)(lanes))
#endif

DEFINE_CLASSIFIER(classify_baseline, 16, BITS_OF_16)

const struct classifier CLASSIFIERS[] = {
#ifdef __x86_64__
    {has_avx512, classify_avx512},
    {has_avx2, classify_avx2},
#endif
    {NULL, classify_baseline}};

classify_function *best_classifier(void)
{
    const struct classifier *classifier = CLASSIFIERS;
    while (classifier->is_usable && !classifier->is_usable())
        classifier++;
    return classifier->classify;
}
