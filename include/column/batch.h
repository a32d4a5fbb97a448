/* Some rows of one file, column by column. It has one owner, and may outlive its reader. */
#pragma once

#include "column/vector.h"

struct batch {
    struct batch *next;
    size_t rows;
    uint64_t first_row;    /* in the file, from 0 */
    uint32_t *kept;        /* once rows have been dropped: each row's distance from first_row */
    uint64_t offset;       /* of its row group in the file */
    uint64_t source_bytes; /* its share of what is read from the file */
    size_t weight;         /* about how long its text is */
    size_t vector_count;
    struct vector vectors[];
};

struct batch *batch_new(size_t vector_count);

/* Drops the rows whose byte in `keep` is 0; the others are 1. Once for a batch. */
void batch_filter(struct batch *batch, const uint8_t *keep);

/* Frees those that follow it too. NULL is allowed. */
void batch_free(struct batch *batch);

/* As people count: from 1. */
static inline uint64_t batch_row_number(const struct batch *batch, size_t row)
{
    return batch->first_row + (batch->kept ? batch->kept[row] : row) + 1;
}
