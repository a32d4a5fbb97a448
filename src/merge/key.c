#include "merge/key.h"

#include "base/memory.h"
#include "column/digits.h"
#include "column/literal.h"

#include <math.h>
#include <stdio.h>

enum { MINUS_INFINITY, NEGATIVE, ZERO, POSITIVE, PLUS_INFINITY, NOT_A_NUMBER };

/* Kinds of one family compare with each other. */
static enum kind family_of(const struct type *type)
{
    if (type_is_number(type))
        return KIND_SIGNED;
    if (type_is_text(type) || type->kind == KIND_BINARY)
        return KIND_STRING;
    return type->kind == KIND_DATE ? KIND_TIMESTAMP : type->kind;
}

/* The cheapest form that holds every admitted value exactly. */
static enum key_form choose_form(const struct ordering *ordering)
{
    enum kind family = family_of(&ordering->first);
    int widening = ordering->most_scale - ordering->least_scale;
    if (family == KIND_STRING || family == KIND_UUID)
        return FORM_BYTES;
    if (ordering->has_float)
        return ordering->has_exact ? FORM_DIGITS : FORM_DOUBLE;
    if (ordering->has_unbounded || widening > (ordering->has_long ? 0 : 18))
        return FORM_DIGITS;
    if (ordering->has_long || ordering->has_mixed_units || widening)
        return FORM_128;
    return ordering->has_wide ? FORM_64 : FORM_32;
}

bool ordering_admit(struct ordering *ordering, const struct type *type)
{
    if (type->kind == KIND_NULL)
        return true;
    if (ordering->first.kind == KIND_NULL) {
        ordering->first = *type;
        ordering->least_scale = type->scale;
    }
    if (family_of(type) != family_of(&ordering->first))
        return false;
    bool is_decimal_in_bytes = type->kind == KIND_DECIMAL && type->in_bytes;
    ordering->least_scale = MIN(ordering->least_scale, type->scale);
    ordering->most_scale = MAX(ordering->most_scale, type->scale);
    ordering->has_float |= type_is_float(type);
    ordering->has_exact |= !type_is_float(type);
    ordering->has_wide |= type->size > 4 || type->kind == KIND_UNSIGNED;
    ordering->has_long |= is_decimal_in_bytes && type->size > 8;
    ordering->has_unbounded |=
        type->kind == KIND_NUMERAL || (is_decimal_in_bytes && (!type->size || type->size > 16));
    ordering->has_mixed_units |= (type->in_bytes && !is_decimal_in_bytes) ||
                                 (type->kind == KIND_UNSIGNED && type->size == 8) ||
                                 (type->kind == KIND_DATE) != (ordering->first.kind == KIND_DATE);
    ordering->form = choose_form(ordering);
    return true;
}

/* In the ordering's unit; for dates and timestamps that is the nanosecond. */
static int128 long_value(const struct ordering *ordering, const struct type *type, const struct datum *value)
{
    const char *bytes = value->bytes.data;
    if (type->kind == KIND_INTERVAL) /* the database counts a month as 30 days */
        return ((int128)load32(bytes) * 30 + load32(bytes + 4)) * SECONDS_A_DAY * 1000 + load32(bytes + 8);
    if (type->kind == KIND_TIMESTAMP && type->in_bytes) {
        struct moment moment = int96_moment(bytes);
        return (int128)moment.day * NANOS_A_DAY + moment.nanos;
    }
    if (type_infinity(type, value->number))
        return type_infinity(type, value->number) * ((int128)1 << 120);
    if (family_of(type) == KIND_TIMESTAMP)
        return (int128)value->number *
               (type->kind == KIND_DATE ? NANOS_A_DAY : (int64_t)POWERS_OF_TEN[9 - type->scale]);
    int128 number = type->in_bytes                ? decimal_value(value->bytes)
                    : type->kind == KIND_UNSIGNED ? (int128)(uint64_t)value->number
                                                  : (int128)value->number;
    return number * POWERS_OF_TEN[ordering->most_scale - type->scale];
}

static char *put_big_endian(char *out, uint64_t number, size_t size)
{
    store64(out, __builtin_bswap64(number << (64 - 8 * size)));
    return out + size;
}

/* All NaNs are one, above infinity, and so are both zeros. */
static uint64_t double_order(double value)
{
    uint64_t bits = 0;
    if (value != 0)
        memcpy(&bits, &value, sizeof bits);
    return isnan(value) ? UINT64_MAX : bits >> 63 ? ~bits : bits | UINT64_C(1) << 63;
}

static void invert(char *from, const char *to)
{
    for (; from < to; from++)
        *from = (char)~*from;
}

/* Where all floats are whole, that is their exact value; below, the shortest digits, so that 0.1 is 0.1. */
static char *put_finite(char *out, double value)
{
    if (fabs(value) >= 0x1p53)
        return out + snprintf(out, NUMBER_TEXT_LIMIT, "%.0f", value);
    return put_float(out, KIND_DOUBLE, load64(&value));
}

/* For any mix of numbers: a sign, an exponent and the decimal digits. */
static void append_digits(const struct type *type, const struct datum *value, struct buffer *key)
{
    char room[NUMBER_TEXT_LIMIT];
    struct span text = {room, 0};
    double real = type_is_float(type) ? float_value(type, value->number) : 0;
    if (!isfinite(real)) {
        buffer_append(key,
                      &(char){isnan(real) ? NOT_A_NUMBER
                              : real > 0  ? PLUS_INFINITY
                                          : MINUS_INFINITY},
                      1);
        return;
    }
    if (type->kind == KIND_NUMERAL)
        text = value->bytes;
    else
        text.size = (size_t)((type_is_float(type) ? put_finite(room, real)
                              : type->in_bytes    ? put_wide_decimal(room, value->bytes, type->scale)
                              : type->kind == KIND_UNSIGNED ? put_unsigned(room, (uint64_t)value->number)
                                                            : put_decimal(room, value->number, type->scale)) -
                             room);
    struct numeral numeral;
    numeral_parse(text, &numeral);
    char *start = buffer_reserve(key, numeral.digits.size + 16), *out = start + 1;
    *start = !numeral.digits.size ? ZERO : numeral.negative ? NEGATIVE : POSITIVE;
    if (numeral.digits.size) {
        out = put_big_endian(out, (uint32_t)numeral.exponent ^ 0x80000000, 4);
        for (size_t i = 0; i < numeral.digits.size; i++) {
            *out = numeral.digits.data[i];
            out += *out != '.';
        }
        *out++ = 0;
    }
    if (*start == NEGATIVE)
        invert(start + 1, out);
    key->size += (size_t)(out - start);
}

/* 00 00 ends it, so a NUL within is written 00 01. */
static void append_bytes(struct span bytes, struct buffer *key)
{
    for (const char *nul; bytes.size && (nul = memchr(bytes.data, 0, bytes.size));) {
        size_t size = (size_t)(nul + 1 - bytes.data);
        buffer_append(key, bytes.data, size);
        buffer_append(key, "\1", 1);
        bytes = (struct span){nul + 1, bytes.size - size};
    }
    buffer_append(key, bytes.data, bytes.size);
    buffer_append(key, "\0", 2);
}

void key_append(const struct ordering *ordering, const struct type *type, const struct datum *value,
                struct buffer *key)
{
    const uint64_t SIGN = UINT64_C(1) << 63, flip = ordering->descending ? UINT64_MAX : 0;
    char *out = buffer_reserve(key, 24);
    *out++ = value ? KEY_VALUE : ordering->nulls_first ? KEY_NULL_FIRST : KEY_NULL_LAST;
    size_t start = ++key->size;
    if (!value)
        return;
    if (key_integer_size(ordering)) {
        int64_t number = type->in_bytes ? (int64_t)decimal_value(value->bytes) : value->number;
        out = put_big_endian(out, key_integer(ordering, number), key_integer_size(ordering));
    } else if (ordering->form == FORM_DOUBLE) {
        out = put_big_endian(out, double_order(float_value(type, value->number)) ^ flip, 8);
    } else if (ordering->form == FORM_128) {
        uint128 number = (uint128)long_value(ordering, type, value);
        out = put_big_endian(put_big_endian(out, (uint64_t)(number >> 64) ^ SIGN ^ flip, 8),
                             (uint64_t)number ^ flip, 8);
    } else {
        if (ordering->form == FORM_BYTES)
            append_bytes(value->bytes, key);
        else
            append_digits(type, value, key);
        out = key->data + key->size;
        if (flip)
            invert(key->data + start, out);
    }
    key->size = (size_t)(out - key->data);
}
