#include "render/spell_slots.h"

#if defined __x86_64__
#include "base/memory.h"
#include "render/moves_avx512.h"

#define INLINE ALWAYS_INLINE AVX512
#define TIMES _mm512_mul_epu32
#define HIGH_HALF _mm512_mulhi_epu16
typedef __m512i lanes;

#include "render/digit_lanes.h"

enum { STEP = 8, NUMBER_SLOT = 16, HUNDRED_MILLION = 100000000 };

INLINE lanes load_step(const union value *values, size_t left)
{
    return _mm512_maskz_loadu_epi64((__mmask8)_bzhi_u32(~0U, (unsigned)MIN(left, (size_t)STEP)), values);
}

/* For numbers without a sign, whose quotients a double holds with room to spare. */
INLINE lanes divided_long(lanes numbers, int64_t divisor, lanes *rest)
{
    lanes quotient = _mm512_cvttpd_epi64(_mm512_cvtepi64_pd(numbers) * (1 / (double)divisor));
    *rest = numbers - _mm512_mullo_epi64(quotient, LANES(divisor));
    lanes is_over = *rest < 0, is_under = *rest >= divisor;
    *rest += (is_over & divisor) - (is_under & divisor);
    return quotient + is_over - is_under;
}

/* The same sixteen bytes for each quarter of a register. */
INLINE lanes quarters_of(const void *bytes)
{
    return _mm512_broadcast_i32x4(_mm_loadu_si128(bytes));
}

/* Values go into the lanes so that unpacking brings them out in order. */
INLINE lanes for_unpacking(lanes numbers)
{
    return _mm512_permutexvar_epi64(_mm512_setr_epi64(0, 4, 1, 5, 2, 6, 3, 7), numbers);
}

/* In ASCII, with NULs for the zeros in front. `kept` has a bit in the first digit that must stay. */
INLINE lanes without_zeros(lanes digits, lanes kept)
{
    return _mm512_maskz_add_epi8(~_mm512_movepi8_mask(zeros_in_front(digits | kept)), digits,
                                 _mm512_set1_epi8('0'));
}

/* A slot has 16 digits, of which the first two are never needed. One gives way to the point, and one holds
 * the sign. */
static AVX512 bool spell_exact(char *out, const struct type *type, const union value *values, size_t count,
                               struct slot_form *form)
{
    const size_t units = NUMBER_SLOT - 1 - type->scale;
    const bool is_signed = type->kind != KIND_UNSIGNED;
    char order[NUMBER_SLOT], point[NUMBER_SLOT] = {0};
    for (size_t i = 0; i < NUMBER_SLOT; i++)
        order[i] = (char)(!type->scale || i > units ? i : i < units ? i + 1 : 0);
    point[units] = type->scale ? '.' : 0;
    const lanes orders = quarters_of(order), points = quarters_of(point),
                unit = LANES(INT64_C(1) << units % 8 * 8);
    lanes used = {0};
    for (size_t done = 0; done < count; done += STEP, out += STEP * NUMBER_SLOT) {
        lanes numbers = for_unpacking(load_step(values + done, count - done)), high = {0}, kept = unit;
        lanes signs = (numbers < 0) & '-' << 8;
        numbers = is_signed ? _mm512_abs_epi64(numbers) : numbers; /* or else too large, if it has signs */
        if (_mm512_cmpge_epu64_mask(numbers, LANES(HUNDRED_MILLION)) || units < 8) {
            if (_mm512_cmpge_epu64_mask(numbers, LANES(INT64_C(1000000) * HUNDRED_MILLION)))
                return false;
            high = without_zeros(digits_of(divided_long(numbers, HUNDRED_MILLION, &numbers)),
                                 units < 8 ? unit : high);
            kept |= (high != 0) & 1;
        }
        lanes low = without_zeros(digits_of(numbers), kept);
        lanes first = _mm512_shuffle_epi8(_mm512_unpacklo_epi64(high | signs, low), orders) | points;
        lanes last = _mm512_shuffle_epi8(_mm512_unpackhi_epi64(high | signs, low), orders) | points;
        _mm512_storeu_si512(out, first);
        _mm512_storeu_si512(out + sizeof first, last);
        used |= first | last;
    }
    uint64_t places = _mm512_test_epi8_mask(used, used);
    places |= places >> 32;
    size_t start = (size_t)__builtin_ctzll(places | places >> 16);
    *form = (struct slot_form){NUMBER_SLOT, start, NUMBER_SLOT - start};
    return true;
}

/* The point and first digit, and the other eight, with NULs for the zeros at the end. */
INLINE void spell_fractions(lanes nanos, lanes *front, lanes *back)
{
    lanes first = divided(nanos, HUNDRED_MILLION, 57),
          rest = digits_of(nanos - times(first, HUNDRED_MILLION));
    lanes wanted = _mm512_srlv_epi64(LANES(-1), _mm512_lzcnt_epi64(rest) & ~7);
    *back = (rest | LANES(0x3030303030303030)) & wanted;
    *front = (nanos != 0) & joined(LANES('0' << 8 | '.'), first, 8);
}

/* Two registers hold the front and back halves of four slots. */
INLINE void store_halves(char *out, lanes fronts, lanes backs)
{
    _mm512_storeu_si512(
        out, _mm512_permutex2var_epi64(fronts, _mm512_setr_epi64(0, 1, 8, 9, 2, 3, 10, 11), backs));
    _mm512_storeu_si512(
        out + sizeof fronts,
        _mm512_permutex2var_epi64(fronts, _mm512_setr_epi64(4, 5, 12, 13, 6, 7, 14, 15), backs));
}

INLINE lanes front_halves(lanes digits)
{
    static const char ORDER[] = {0, 1, 2, 3, -1, 4, 5, -1, 6, 7, -1, 8, 9, -1, 10, 11};
    return _mm512_shuffle_epi8(digits, quarters_of(ORDER)) | quarters_of("0000-00-00 00:00");
}

/* "0000-00-00 00:00", and then ":00", room for the fraction, and the zone. */
INLINE bool spell_moments(int64_t a_second, char *out, const struct type *type, const union value *values,
                          size_t count, struct slot_form *form)
{
    const size_t zone_at = 4 + type->scale, zone_size = a_second && type->is_utc ? 3 : 0;
    char back[NUMBER_SLOT] = ":00";
    memcpy(back + zone_at, "+00", zone_size);
    const lanes back_text = quarters_of(back);
    lanes any_nanos = {0};
    for (size_t done = 0; done < count; done += STEP, out += STEP * SPELLED_SLOT_LIMIT) {
        lanes ticks = for_unpacking(load_step(values + done, count - done)), rest = {0}, clock = {0},
              days = ticks;
        lanes fraction = {0}, fraction_end = {0};
        if (_mm512_cmpge_epu64_mask(ticks, LANES(end_of_usual_ticks((uint64_t)a_second))))
            return false;
        if (a_second) {
            lanes seconds = divided_long(ticks, a_second, &rest);
            days = days_of(seconds);
            clock = digits_of_pairs(clock_pairs(seconds - times(days, SECONDS_A_DAY)));
        }
        if (_mm512_test_epi64_mask(rest, rest))
            spell_fractions(times(rest, NANOS_A_SECOND / MAX(a_second, 1)), &fraction, &fraction_end);
        any_nanos |= rest;
        lanes date = digits_of_pairs(date_pairs(days)), after = shifted(fraction_end, 24);
        lanes second = joined(joined(shifted(clock, 24) & 0xffff00, fraction, 24), fraction_end, 40);
        store_halves(out, front_halves(_mm512_unpacklo_epi64(date, clock)),
                     _mm512_unpacklo_epi64(second, after) | back_text);
        store_halves(out + 4 * SPELLED_SLOT_LIMIT, front_halves(_mm512_unpackhi_epi64(date, clock)),
                     _mm512_unpackhi_epi64(second, after) | back_text);
    }
    bool is_short = !zone_size && !_mm512_test_epi64_mask(any_nanos, any_nanos);
    *form =
        (struct slot_form){SPELLED_SLOT_LIMIT, 0, !a_second ? 10 : 16 + (is_short ? 3 : zone_at + zone_size)};
    return true;
}

AVX512 bool spell_slots(char *out, const struct type *type, const union value *values, size_t count,
                        struct slot_form *form)
{
    if (is_exact_type(type))
        return spell_exact(out, type, values, count, form);
    bool fills_slot = type->scale == 9 && type->is_utc;
    if (type->kind != KIND_DATE && (type->kind != KIND_TIMESTAMP || fills_slot))
        return false;
    return WITH_TICKS_OF(type, spell_moments, out, type, values, count, form);
}
#else
bool spell_slots(char *out, const struct type *type, const union value *values, size_t count,
                 struct slot_form *form)
{
    (void)out, (void)type, (void)values, (void)count, (void)form;
    return false;
}
#endif
