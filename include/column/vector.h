/* The values of one leaf column over a run of rows. One thread changes a vector at a time;
 * any number may read it. */
#pragma once

#include "base/buffer.h"
#include "column/type.h"

#include <stdatomic.h>

/* This many bytes may be read past the end of a heap, so that short values are copied in one move. */
enum { PADDING = 64 };

union value {
    int64_t number;
    struct slice {
        uint32_t offset, size;
    } bytes; /* in the heap, in ascending order */
};

/* An entry is a value, a NULL or an empty list. A row has one, or in a repeated column one or more. */
struct vector {
    bool in_bytes;
    uint8_t max_definition;               /* the level of an entry that has a value */
    size_t entries, count;                /* count: those with a value */
    struct buffer definition, repetition; /* a byte an entry; empty if the column has no such levels */
    struct buffer values;                 /* union value; with a dictionary, uint32_t indexes into it */
    struct buffer heap;
    struct dictionary *dictionary;
};

/* Counted, and constant but for `rendered`. */
struct dictionary {
    atomic_size_t users;
    struct vector values;
    size_t longest;           /* of its values, in bytes */
    bool is_worth_rendering;  /* it is small, and its values come up again and again */
    _Atomic(void *) rendered; /* the renderer's, from malloc */
};

/* Takes the vector's contents. `uses` is how many values refer to it. */
struct dictionary *dictionary_new(struct vector *values, uint64_t uses);
struct dictionary *dictionary_retain(struct dictionary *dictionary);
void dictionary_release(struct dictionary *dictionary); /* both allow NULL */

static inline union value *vector_values(const struct vector *vector)
{
    return (union value *)(void *)vector->values.data;
}

static inline uint32_t *vector_indexes(const struct vector *vector)
{
    return (uint32_t *)(void *)vector->values.data;
}

static inline bool vector_has_value(const struct vector *vector, size_t entry)
{
    return vector->count == vector->entries ||
           (uint8_t)vector->definition.data[entry] == vector->max_definition;
}

/* `index` counts values, not entries. */
static inline struct datum vector_get(const struct vector *vector, size_t index)
{
    if (vector->dictionary) {
        index = vector_indexes(vector)[index];
        vector = &vector->dictionary->values;
    }
    union value value = vector_values(vector)[index];
    if (vector->in_bytes)
        return (struct datum){.bytes = {vector->heap.data + value.bytes.offset, value.bytes.size}};
    return (struct datum){.number = value.number};
}

/* Adds `count` values for the caller to fill in. Entries are the caller's to count. */
union value *vector_add_values(struct vector *vector, size_t count);
uint32_t *vector_add_indexes(struct vector *vector, size_t count);

/* Adds bytes to the heap for the caller to fill in. */
char *vector_add_bytes(struct vector *vector, size_t size);

/* Adds the values [first, first + count) of another vector to one that has no dictionary. */
void vector_copy_values(struct vector *vector, const struct vector *from, size_t first, size_t count);

/* Replaces indexes with the values that they stand for. */
void vector_flatten(struct vector *vector);

/* How many of the entries [first, first + count) have a value. */
size_t vector_count_values(const struct vector *vector, size_t first, size_t count);

/* About how many bytes the values from `first` on are held in; none if they are numbers. */
size_t vector_bytes_from(const struct vector *vector, size_t first);

/* Moves the first `entries` to `front`, which holds nothing yet. */
void vector_split(struct vector *vector, size_t entries, struct vector *front);

/* Drops the rows whose byte in `keep` is 0. */
void vector_filter(struct vector *vector, const uint8_t *keep);

/* Bytes allocated, without its dictionary. */
size_t vector_memory(const struct vector *vector);

/* Leaves it empty and fit for use. */
void vector_clear(struct vector *vector);
