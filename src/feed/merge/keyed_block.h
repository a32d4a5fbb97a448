/* A keyed block is the next rows of one file of a merge, as finished text with their keys. Rendering in file
 * order, before the merge, keeps the work a column at a time; the merge then only moves whole rows.
 * It is one allocation with no pointers into itself, so it can wait on disk. */
#pragma once

#include "feed/parquet/rows.h"
#include "table/order.h"

struct keyed_block {
    struct keyed_block *next; /* its holder's */
    size_t size;              /* of the allocation */
    size_t heads_at; /* after the text; then where each row starts, and one more; tails' ends; tails */
    size_t rows, tail_bytes;
    uint64_t first_row;    /* its number in the file */
    uint64_t unsorted_row; /* the first that sorts before the one above it, or 0 */
    uint64_t source_bytes;
    char text[];
};

/* Of all the batches' rows; NULL on failure. Any thread may call it. */
struct keyed_block *keyed_block_make(const struct sorted_file *sorted, size_t key_count,
                                     struct batch *batches, struct error *err);

/* Keyed blocks on their way to disk. Each is in pieces, so that its text need not be copied. */
struct cut_blocks {
    struct buffer pieces; /* PIECES_A_BLOCK spans for each */
    struct buffer text;
};

enum { PIECES_A_BLOCK = 4 };

/* As one or more blocks of about `size` bytes. `cut` is all zeros at first, and is to be freed either way. */
bool keyed_blocks_cut(const struct sorted_file *sorted, size_t key_count, struct batch *batches, size_t size,
                      struct cut_blocks *cut, struct error *err);
void cut_blocks_free(struct cut_blocks *cut);

/* Frees the list. */
void keyed_blocks_free(struct keyed_block *block);

static inline const struct key_head *keyed_block_heads(const struct keyed_block *block)
{
    return (const void *)((const char *)block + block->heads_at);
}

/* From the keyed block's own address. */
static inline const uint32_t *keyed_block_starts(const struct keyed_block *block)
{
    return (const void *)(keyed_block_heads(block) + block->rows);
}

static inline struct keys keyed_block_keys(const struct keyed_block *block)
{
    const uint32_t *tail_ends = keyed_block_starts(block) + block->rows + 1;
    if (!block->tail_bytes)
        return (struct keys){block->rows, keyed_block_heads(block), NULL, NULL};
    return (struct keys){block->rows, keyed_block_heads(block), tail_ends,
                         (const char *)(tail_ends + block->rows)};
}
