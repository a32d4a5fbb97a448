/* A parcel is the next rows of one file of a merge, as finished text with their keys. Rendering in file
 * order, before the merge, keeps the work a column at a time; the merge then only moves whole rows.
 * A parcel is one allocation with no pointers into itself, so it can wait on disk. */
#pragma once

#include "feed/parquet/order.h"

struct parcel {
    struct parcel *next; /* its holder's */
    size_t size;         /* of the allocation */
    size_t rows, tail_bytes;
    uint64_t first_row;    /* its number in the file */
    uint64_t unsorted_row; /* the first that sorts before the one above it, or 0 */
    uint64_t source_bytes;
    struct key_head heads[]; /* then where each row starts, and one more; the tails' ends; tails; text */
};

/* A list of one or more parcels of about `size` bytes, or NULL on failure. Any thread may call it. */
struct parcel *parcels_make(const struct sorted_file *sorted, size_t key_count, struct batch *batches,
                            size_t size, struct error *err);

/* Frees the list. */
void parcels_free(struct parcel *parcel);

/* From the parcel's own address. */
static inline const uint32_t *parcel_starts(const struct parcel *parcel)
{
    return (const void *)(parcel->heads + parcel->rows);
}

static inline struct keys parcel_keys(const struct parcel *parcel)
{
    const uint32_t *tail_ends = parcel_starts(parcel) + parcel->rows + 1;
    if (!parcel->tail_bytes)
        return (struct keys){parcel->rows, parcel->heads, NULL, NULL};
    return (struct keys){parcel->rows, parcel->heads, tail_ends, (const char *)(tail_ends + parcel->rows)};
}
