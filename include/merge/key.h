/* Sort keys: values of any comparable types, turned into bytes that memcmp puts in PostgreSQL's order.
 * No key is the start of another, so the keys of several columns are simply joined. */
#pragma once

#include "column/vector.h"

/* How one column's values become keys. Starts zeroed, but for its direction. It admits every type that
 * it will meet; after that it is constant, and any thread may use it. */
struct ordering {
    bool descending, nulls_first;

    enum key_form { FORM_NONE, FORM_32, FORM_64, FORM_128, FORM_DOUBLE, FORM_DIGITS, FORM_BYTES } form;
    struct type first; /* KIND_NULL until there is one */
    uint16_t least_scale, most_scale;
    bool has_float, has_exact, has_wide, has_long, has_unbounded, has_mixed_units;
};

/* False if the type's values cannot be compared with those admitted so far. */
bool ordering_admit(struct ordering *ordering, const struct type *type);

/* value is NULL for a NULL. */
void key_append(const struct ordering *ordering, const struct type *type, const struct datum *value,
                struct buffer *key);

/* A key starts with one of these. */
enum { KEY_NULL_FIRST, KEY_VALUE, KEY_NULL_LAST };

/* Where the rest is one integer, its size in bytes; otherwise 0. */
static inline size_t key_integer_size(const struct ordering *ordering)
{
    return ordering->form == FORM_32 ? 4 : ordering->form == FORM_64 ? 8 : 0;
}

static inline uint64_t key_integer(const struct ordering *ordering, int64_t number)
{
    uint64_t all = ordering->form == FORM_32 ? UINT32_MAX : UINT64_MAX;
    return ((uint64_t)number ^ (ordering->descending ? all >> 1 : ~(all >> 1))) & all;
}

static inline int key_compare(struct span a, struct span b)
{
    size_t size = a.size < b.size ? a.size : b.size;
    int order = size ? memcmp(a.data, b.data, size) : 0;
    return order ? order : (a.size > b.size) - (a.size < b.size);
}
