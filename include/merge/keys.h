/* The sort keys of a run of rows. The first 16 bytes of each are a number, which settles most comparisons. */
#pragma once

#include "column/batch.h"
#include "merge/key.h"

struct key_head {
    uint64_t high, low; /* filled out with zeros */
};

/* A view; it owns nothing. */
struct keys {
    size_t count;
    const struct key_head *heads;
    const uint32_t *tail_ends; /* NULL if no key has more bytes than its head */
    const char *tails;
};

/* Where a file has one part of its rows' keys. */
struct key_column {
    const struct ordering *ordering;
    const struct type *type; /* NULL if all rows have the same */
    size_t vector;           /* in a batch; one that is not repeated */
    struct span constant;    /* then that, already a key */
};

/* All zeros is empty. One thread at a time. */
struct key_builder {
    size_t count;
    struct buffer heads, tail_ends, tails, scratch;
};

void key_builder_add(struct key_builder *builder, struct span key);
void key_builder_add_batch(struct key_builder *builder, const struct key_column *columns, size_t column_count,
                           const struct batch *batch);

/* Good until the builder next changes. */
struct keys key_builder_view(const struct key_builder *builder);
void key_builder_free(struct key_builder *builder);

static inline uint128 head_number(struct key_head head)
{
    return (uint128)head.high << 64 | head.low;
}

static inline struct span keys_tail(const struct keys *keys, size_t row)
{
    if (!keys->tail_ends)
        return (struct span){"", 0};
    size_t start = row ? keys->tail_ends[row - 1] : 0;
    return (struct span){keys->tails + start, keys->tail_ends[row] - start};
}

static inline int keys_compare(const struct keys *a, size_t a_row, const struct keys *b, size_t b_row)
{
    uint128 left = head_number(a->heads[a_row]), right = head_number(b->heads[b_row]);
    return left != right ? (left < right ? -1 : 1) : key_compare(keys_tail(a, a_row), keys_tail(b, b_row));
}

/* The first row that sorts before the one above it; keys->count if there is none. */
size_t keys_first_out_of_order(const struct keys *keys);
