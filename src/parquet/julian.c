#include "parquet/julian.h"

#include "column/digits.h"

/* In days since 1970. Years are counted from March, so that a leap day is the last of one. */
enum { FIRST_GREGORIAN_DAY = -141427, JULIAN_MARCH_OF_0 = -719470, GREGORIAN_MARCH_OF_0 = -719468 };

static int64_t floor_divide(int64_t number, int64_t by)
{
    return number / by - (number % by < 0);
}

static int64_t ticks_a_day(const struct type *type)
{
    return type->kind == KIND_DATE ? 1 : SECONDS_A_DAY * (int64_t)POWERS_OF_TEN[type->scale];
}

int64_t julian_shift(const struct type *type, struct datum value)
{
    if (!type->in_bytes && value.number >= 0)
        return 0;
    int64_t day =
        type->in_bytes ? int96_moment(value.bytes.data).day : floor_divide(value.number, ticks_a_day(type));
    if (day >= FIRST_GREGORIAN_DAY)
        return 0;
    int64_t year = floor_divide(4 * (day - JULIAN_MARCH_OF_0) + 3, 4 * 365 + 1);
    return GREGORIAN_MARCH_OF_0 - JULIAN_MARCH_OF_0 - floor_divide(year, 100) + floor_divide(year, 400);
}

void julian_to_gregorian(const struct type *type, struct vector *vector, size_t first)
{
    for (size_t i = first; i < vector->count; i++) {
        union value *value = &vector_values(vector)[i];
        int64_t days = julian_shift(type, vector_get(vector, i));
        if (days && type->in_bytes) {
            char *stored_day = vector->heap.data + value->bytes.offset + 8;
            uint32_t moved = load32(stored_day) + (uint32_t)days;
            memcpy(stored_day, &moved, sizeof moved);
        } else if (days) {
            value->number += days * ticks_a_day(type);
        }
    }
}
