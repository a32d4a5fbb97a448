/* The arithmetic of digits, dates and clocks, on lanes of 64 bits. A file for one instruction set defines
 * these, then includes this:
 *
 *     INLINE           the attributes of a function
 *     lanes            its register, as a vector of long long
 *     TIMES(a, b)      the product of the low 32 bits of each
 *     HIGH_HALF(a, b)  the high half of the product of each 16 bits, without a sign */
#pragma once

#include "column/type.h"

#define LANES(number) ((lanes){0} + (long long)(number))

typedef unsigned long long unsigned_lanes __attribute__((vector_size(sizeof(lanes))));
typedef uint16_t short_lanes __attribute__((vector_size(sizeof(lanes))));

/* Or the compiler would multiply by shifting and adding, which takes longer. */
INLINE short_lanes short_factor(uint16_t factor)
{
    short_lanes all = (short_lanes){0} + factor;
    __asm__("" : "+v"(all));
    return all;
}

INLINE lanes shifted(lanes numbers, int shift)
{
    return (lanes)((unsigned_lanes)numbers >> shift);
}

INLINE lanes joined(lanes low, lanes high, int shift)
{
    return low | (lanes)((unsigned_lanes)high << shift);
}

/* Lanes hold numbers below 2^32 wherever they are multiplied. */
INLINE lanes times(lanes numbers, int64_t factor)
{
    return TIMES(numbers, LANES(factor));
}

/* By a reciprocal that is exact for the ranges met here. */
INLINE lanes divided(lanes numbers, int64_t divisor, int shift)
{
    return shifted(times(numbers, (INT64_C(1) << shift) / divisor + 1), shift);
}

/* From four numbers below 100 in each lane to their eight digits. */
INLINE lanes digits_of_pairs(lanes pairs)
{
    lanes tens = HIGH_HALF(pairs, (lanes)short_factor(6554));
    return joined(tens, (lanes)((short_lanes)pairs - (short_lanes)tens * short_factor(10)), 8);
}

/* As eight_digits. */
INLINE lanes digits_of(lanes numbers)
{
    lanes high = divided(numbers, 10000, 40), fours = joined(high, numbers - times(high, 10000), 32);
    short_lanes hundreds = (short_lanes)HIGH_HALF(fours, (lanes)short_factor(5243)) >> 3;
    return digits_of_pairs(
        joined((lanes)hundreds, (lanes)((short_lanes)fours - hundreds * short_factor(100)), 16));
}

/* Bytes of 0xff for the zeros in front of eight digits. The other bytes lack the top bit. */
INLINE lanes zeros_in_front(lanes digits)
{
    return (lanes)(~(unsigned_lanes)digits & ((unsigned_lanes)digits - 1));
}

/* Century, year, month and day, from days since 1970. The steps are those of put_day. */
INLINE lanes date_pairs(lanes days)
{
    lanes quarters = joined(LANES(3), days + 719468, 2), century = divided(quarters, 146097, 47);
    lanes years = times((quarters - times(century, 146097)) | 3, 2939745);
    lanes day_of_year = divided(years, 4 * 2939745, 54), is_next_year = day_of_year > 305;
    lanes months = times(day_of_year, 2141) + 197913;
    lanes month = shifted(months, 16) - (is_next_year & 12), day = divided(months & 0xffff, 2141, 32) + 1;
    lanes year = shifted(years, 32) - is_next_year, carry = year == 100;
    return joined(joined(century - carry, ~carry & year, 16), joined(month, day, 16), 32);
}

INLINE lanes clock_pairs(lanes seconds)
{
    lanes minutes = divided(seconds, 60, 32), hours = divided(seconds, 3600, 32);
    return joined(joined(hours, minutes - times(hours, 60), 16), seconds - times(minutes, 60), 32);
}

INLINE lanes days_of(lanes seconds)
{
    return divided(shifted(seconds, 7), SECONDS_A_DAY >> 7, 41);
}

/* The first tick after the years 1970 to 9999. With no ticks in a second, a tick is a day. */
static inline uint64_t end_of_usual_ticks(uint64_t a_second)
{
    const uint64_t DAYS = 2932897;
    return !a_second ? DAYS : a_second == NANOS_A_SECOND ? INT64_MAX : DAYS * SECONDS_A_DAY * a_second;
}

/* Whole numbers and decimals whose digits, point and sign fit sixteen bytes, if they are not too large. */
static inline bool is_exact_type(const struct type *type)
{
    return type->kind == KIND_SIGNED || type->kind == KIND_UNSIGNED ||
           (type->kind == KIND_DECIMAL && type->scale <= 13);
}

/* For a date or a timestamp. Each call has its ticks in a second as a constant, so that dividing is quick. */
#define WITH_TICKS_OF(type, spell, ...)                                                                      \
    ((type)->kind == KIND_DATE ? spell(0, __VA_ARGS__)                                                       \
     : (type)->scale == 3      ? spell(1000, __VA_ARGS__)                                                    \
     : (type)->scale == 6      ? spell(1000000, __VA_ARGS__)                                                 \
                               : spell(NANOS_A_SECOND, __VA_ARGS__))
