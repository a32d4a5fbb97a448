/* A read-only view of part of a file, which survives the file shrinking under it.
 * A thread touches the bytes only between enter and leave, of one mapping at a time. */
#pragma once

#include <signal.h>
#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

/* All zeros is no mapping. */
struct mapping {
    char *base;
    size_t size;
    uint64_t offset; /* of base in the file: the start of a page */
    volatile sig_atomic_t failed;
};

/* Maps [from, to), which is not empty. On failure errno says why. */
bool mapping_open(struct mapping *mapping, int fd, uint64_t from, uint64_t to);
void mapping_close(struct mapping *mapping);

/* Touches the pages from this file offset on. Prefetching skips those that were never touched. */
void mapping_load(const struct mapping *mapping, uint64_t from);

void mapping_enter(struct mapping *mapping);

/* False if some page could not be read, so that zeros were seen in its place. */
bool mapping_leave(struct mapping *mapping);

static inline const char *mapping_at(const struct mapping *mapping, uint64_t offset)
{
    return mapping->base + (offset - mapping->offset);
}
