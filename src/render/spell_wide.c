#include "render/spell_wide.h"

#if defined __x86_64__
#include "column/digits.h"

#include <immintrin.h>

#define AVX2 __attribute__((target("avx2")))
#define INLINE ALWAYS_INLINE AVX2
#define TIMES _mm256_mul_epu32
#define HIGH_HALF _mm256_mulhi_epu16
typedef __m256i lanes;

#include "render/digit_lanes.h"

INLINE __m256i leading_zeros(__m256i digits)
{
    __m256i whole_bytes = _mm256_and_si256(shifted(zeros_in_front(digits), 7), _mm256_set1_epi8(1));
    return _mm256_sad_epu8(whole_bytes, _mm256_setzero_si256());
}

/* For numbers below 10^15, which a double holds with room to spare. */
INLINE __m256i hundred_millions(__m256i numbers)
{
    __m256d unit = _mm256_set1_pd(0x1p52); /* from here on, a double's low bits are a whole number */
    __m256d real =
        _mm256_sub_pd(_mm256_or_pd(_mm256_castsi256_pd(numbers), unit), _mm256_set1_pd(0x1p52 - 0.5));
    __m256d whole = _mm256_floor_pd(_mm256_mul_pd(real, _mm256_set1_pd(1e-8)));
    return _mm256_castpd_si256(_mm256_xor_pd(_mm256_add_pd(whole, unit), unit));
}

/* Values go into the lanes as 0, 2, 1, 3, so that unpacking brings them out in order. */
INLINE __m256i load_shuffled(const void *from)
{
    return _mm256_permute4x64_epi64(_mm256_loadu_si256(from), 0xd8);
}

INLINE void store_spans(struct span *spans, __m256i starts, __m256i sizes)
{
    _mm256_storeu_si256((void *)spans, _mm256_unpacklo_epi64(starts, sizes));
    _mm256_storeu_si256((void *)(spans + 2), _mm256_unpackhi_epi64(starts, sizes));
}

INLINE __m256i slots(const char *out, int64_t size)
{
    return _mm256_add_epi64(LANES((int64_t)(uintptr_t)out), _mm256_setr_epi64x(0, 2 * size, size, 3 * size));
}

static void add_signs(char *out, const union value *values, struct span *spans)
{
    for (size_t i = 0; i < WIDE_STEP; i++) {
        size_t is_negative = values[i].number < 0;
        out[spans[i].data - out - 1] = '-';
        spans[i] = (struct span){spans[i].data - is_negative, spans[i].size + is_negative};
    }
}

/* A slot has 16 digits with zeros in front. The first gives way to the point, and the next to a sign. */
static AVX2 size_t spell_exact(char *out, int scale, bool is_signed, const union value *values, size_t count,
                               struct span *spans)
{
    const __m256i none = _mm256_setzero_si256(), places = _mm256_broadcastsi128_si256(_mm_setr_epi8(
                                                     0, 1, 2, 3, 4, 5, 6, 7, 8, 9, 10, 11, 12, 13, 14, 15));
    const __m256i point_at = _mm256_set1_epi8((char)(scale ? 15 - scale : -1)),
                  is_point = _mm256_cmpeq_epi8(places, point_at);
    const __m256i order =
        _mm256_or_si256(_mm256_sub_epi8(places, _mm256_cmpgt_epi8(point_at, places)), is_point);
    const __m256i ascii = _mm256_blendv_epi8(_mm256_set1_epi8('0'), _mm256_set1_epi8('.'), is_point);
    size_t done = 0;
    for (; done + WIDE_STEP <= count; done += WIDE_STEP, out += 16 * WIDE_STEP) {
        __m256i numbers = load_shuffled(values + done),
                signs = is_signed ? _mm256_cmpgt_epi64(none, numbers) : none;
        numbers = _mm256_sub_epi64(_mm256_xor_si256(numbers, signs), signs);
        __m256i high = none, zeros = LANES(8), is_short = LANES(-1);
        if (!_mm256_testz_si256(numbers, LANES(-(1 << 26)))) {
            if (!_mm256_testz_si256(numbers, LANES(-(INT64_C(1) << 46))))
                break;
            high = hundred_millions(numbers);
            numbers = _mm256_sub_epi64(numbers, times(high, 100000000));
            is_short = _mm256_cmpeq_epi64(high, none);
            zeros = leading_zeros(high = digits_of(high));
        }
        __m256i low = digits_of(numbers);
        zeros = _mm256_add_epi64(zeros, _mm256_and_si256(leading_zeros(low), is_short));
        zeros = _mm256_sub_epi64(_mm256_min_epu32(zeros, LANES(15 - scale)), LANES(scale > 0));
        _mm256_storeu_si256(
            (void *)out,
            _mm256_or_si256(_mm256_shuffle_epi8(_mm256_unpacklo_epi64(high, low), order), ascii));
        _mm256_storeu_si256(
            (void *)(out + 32),
            _mm256_or_si256(_mm256_shuffle_epi8(_mm256_unpackhi_epi64(high, low), order), ascii));
        store_spans(spans + done, _mm256_add_epi64(slots(out, 16), zeros),
                    _mm256_sub_epi64(LANES(16), zeros));
        if (!_mm256_testz_si256(signs, signs))
            add_signs(out, values + done, spans + done);
    }
    return done;
}

/* From the digits YYYYMMDDhhmmss of two values. */
INLINE void store_moments(char *out, __m256i digits, bool is_utc)
{
    const __m128i order = _mm_setr_epi8(0, 1, 2, 3, -1, 4, 5, -1, 6, 7, -1, 8, 9, -1, 10, 11);
    const __m128i rest_order = _mm_setr_epi8(-1, 12, 13, -1, -1, -1, -1, -1, -1, -1, -1, -1, -1, -1, -1, -1);
    __m256i front =
        _mm256_or_si256(_mm256_shuffle_epi8(digits, _mm256_broadcastsi128_si256(order)),
                        _mm256_broadcastsi128_si256(_mm_loadu_si128((const void *)"0000-00-00 00:00")));
    __m256i rest = _mm256_or_si256(_mm256_shuffle_epi8(digits, _mm256_broadcastsi128_si256(rest_order)),
                                   LANES((int64_t)load64(is_utc ? ":00+00\0" : ":00\0\0\0\0")));
    _mm256_storeu_si256((void *)out, _mm256_permute2x128_si256(front, rest, 0x20));
    _mm256_storeu_si256((void *)(out + WIDE_SLOT_LIMIT), _mm256_permute2x128_si256(front, rest, 0x31));
}

/* Each fraction has at most eight digits after its first. */
INLINE void add_fractions(char *out, const uint64_t *nanos, bool is_utc, struct span *spans)
{
    enum { POINT_AT = 19 };
    uint64_t firsts[WIDE_STEP], rests[WIDE_STEP];
    __m256i all =
        _mm256_setr_epi64x((int64_t)nanos[0], (int64_t)nanos[1], (int64_t)nanos[2], (int64_t)nanos[3]);
    __m256i first = divided(all, 100000000, 57);
    _mm256_storeu_si256((void *)firsts, first);
    _mm256_storeu_si256((void *)rests, digits_of(_mm256_sub_epi64(all, times(first, 100000000))));
    for (size_t i = 0; i < WIDE_STEP; i++, out += WIDE_SLOT_LIMIT) {
        size_t size = POINT_AT + (rests[i] ? 10 - (size_t)__builtin_clzll(rests[i]) / 8 : firsts[i] ? 2 : 0);
        out[POINT_AT] = '.';
        out[POINT_AT + 1] = (char)('0' + firsts[i]);
        store64(out + POINT_AT + 2, rests[i] | ASCII_ZEROS);
        memcpy(out + size, "+00", 4);
        spans[i].size = size + (is_utc ? 3 : 0);
    }
}

/* For the years 1970 to 9999, in which a date is a timestamp with a tick a day. */
INLINE size_t spell_moments(uint64_t a_second, char *out, const struct type *type, const union value *values,
                            size_t count, struct span *spans)
{
    const uint64_t end = end_of_usual_ticks(a_second);
    const __m256i size = LANES(!a_second ? 10 : type->is_utc ? 22 : 19);
    size_t done = 0;
    for (; done + WIDE_STEP <= count; done += WIDE_STEP, out += WIDE_SLOT_LIMIT * WIDE_STEP) {
        int64_t seconds[WIDE_STEP];
        uint64_t nanos[WIDE_STEP], any_nanos = 0;
#pragma GCC unroll 4
        for (size_t i = 0; i < WIDE_STEP; i++) {
            uint64_t ticks = (uint64_t)values[done + i].number;
            if (ticks >= end)
                return done;
            seconds[i] = (int64_t)(a_second ? ticks / a_second : ticks * SECONDS_A_DAY);
            any_nanos |= nanos[i] = a_second ? ticks % a_second * (NANOS_A_SECOND / a_second) : 0;
        }
        __m256i all = _mm256_setr_epi64x(seconds[0], seconds[2], seconds[1], seconds[3]);
        __m256i days = days_of(all);
        __m256i date = digits_of_pairs(date_pairs(days));
        __m256i clock = digits_of_pairs(clock_pairs(_mm256_sub_epi64(all, times(days, SECONDS_A_DAY))));
        store_moments(out, _mm256_unpacklo_epi64(date, clock), type->is_utc);
        store_moments(out + 2 * WIDE_SLOT_LIMIT, _mm256_unpackhi_epi64(date, clock), type->is_utc);
        store_spans(spans + done, slots(out, WIDE_SLOT_LIMIT), size);
        if (any_nanos)
            add_fractions(out, nanos, type->is_utc, spans + done);
    }
    return done;
}

static AVX2 size_t spell_avx2(char *out, const struct type *type, const union value *values, size_t count,
                              struct span *spans)
{
    if (is_exact_type(type))
        return spell_exact(out, type->scale, type->kind != KIND_UNSIGNED, values, count, spans);
    if (type->kind != KIND_DATE && type->kind != KIND_TIMESTAMP)
        return 0;
    return WITH_TICKS_OF(type, spell_moments, out, type, values, count, spans);
}

size_t spell_wide(char *out, const struct type *type, const union value *values, size_t count,
                  struct span *spans)
{
    return __builtin_cpu_supports("avx2") ? spell_avx2(out, type, values, count, spans) : 0;
}
#else
size_t spell_wide(char *out, const struct type *type, const union value *values, size_t count,
                  struct span *spans)
{
    (void)out, (void)type, (void)values, (void)count, (void)spans;
    return 0;
}
#endif
