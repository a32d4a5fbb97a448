/* A value that someone typed, in a `where` option or a folder's name. */
#pragma once

#include "base/buffer.h"
#include "column/type.h"

struct literal {
    struct type type;
    int64_t number;
    struct buffer bytes;
};

/* Reads text as a value to compare with those of type `like`. The literal gets whatever type holds
 * it exactly, except that beside floats it is the nearest of their width. False if it is no such value.
 * Free it either way. */
bool literal_parse(struct literal *literal, const char *text, const struct type *like);

static inline struct datum literal_datum(const struct literal *literal)
{
    if (literal->type.in_bytes)
        return (struct datum){.bytes = {literal->bytes.data, literal->bytes.size}};
    return (struct datum){.number = literal->number};
}

static inline void literal_free(struct literal *literal)
{
    buffer_free(&literal->bytes);
}

/* A finite number's text taken apart: it is 0.DIGITS * 10^exponent, and zero has no digits. */
struct numeral {
    bool negative;
    int32_t exponent;
    struct span digits; /* from the first to the last that is not 0; a point may lie among them */
};

bool numeral_parse(struct span text, struct numeral *numeral);
