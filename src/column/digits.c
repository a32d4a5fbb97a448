#include "column/digits.h"

const uint64_t POWERS_OF_TEN[20] = {1U,
                                    10U,
                                    100U,
                                    1000U,
                                    10000U,
                                    100000U,
                                    1000000U,
                                    10000000U,
                                    100000000U,
                                    1000000000U,
                                    10000000000U,
                                    100000000000U,
                                    1000000000000U,
                                    10000000000000U,
                                    100000000000000U,
                                    1000000000000000U,
                                    10000000000000000U,
                                    100000000000000000U,
                                    1000000000000000000U,
                                    10000000000000000000U};

static char *place_point(char *out, bool negative, const char *digits, size_t count, size_t scale)
{
    size_t whole = count > scale ? count - scale : 0;
    if (negative)
        *out++ = '-';
    if (!whole)
        *out++ = '0';
    out = mempcpy(out, digits, whole);
    if (!scale)
        return out;
    *out++ = '.';
    memset(out, '0', scale - (count - whole));
    memcpy(out + scale - (count - whole), digits + whole, count - whole);
    return out + scale;
}

char *put_long_decimal(char *out, int64_t number, unsigned scale)
{
    if (!scale)
        return put_signed(out, number);
    char digits[20 + DIGITS_SLACK];
    size_t count = (size_t)(put_unsigned(digits, magnitude(number)) - digits);
    return place_point(out, number < 0, digits, count, scale);
}

/* Fills in the absolute value, lowest limb first. */
static size_t to_limbs(struct span bytes, bool negative, uint64_t *limbs)
{
    size_t count = 0;
    for (bool carry = negative; bytes.size; count++) {
        size_t size = bytes.size < 8 ? bytes.size : 8;
        bytes.size -= size;
        uint64_t limb = (uint64_t)decimal_value((struct span){bytes.data + bytes.size, size});
        limbs[count] = negative ? ~limb + carry : limb;
        carry = carry && !limbs[count];
    }
    return count;
}

char *put_wide_decimal(char *out, struct span bytes, unsigned scale)
{
    if (bytes.size > 16)
        bytes = decimal_trim(bytes);
    if (bytes.size <= 16) {
        int128 value = decimal_value(bytes);
        if (value == (int64_t)value)
            return put_decimal(out, (int64_t)value, scale);
    }
    bool negative = (signed char)bytes.data[0] < 0;
    uint64_t limbs[DECIMAL_BYTES_LIMIT / 8];
    char digits[DECIMAL_DIGITS_LIMIT + 32], *end = digits + sizeof digits, *first = end;
    for (size_t count = to_limbs(bytes, negative, limbs); count; count -= !limbs[count - 1]) {
        uint64_t rest = 0;
        for (size_t i = count; i--;) {
            uint128 part = (uint128)rest << 64 | limbs[i];
            limbs[i] = (uint64_t)(part / POWERS_OF_TEN[16]);
            rest = (uint64_t)part - limbs[i] * POWERS_OF_TEN[16];
        }
        first -= 16;
        put_padded(first, (uint32_t)(rest / POWERS_OF_TEN[8]), 8);
        put_padded(first + 8, (uint32_t)(rest % POWERS_OF_TEN[8]), 8);
    }
    while (end - first > 1 && *first == '0')
        first++;
    return place_point(out, negative, first, (size_t)(end - first), scale);
}
