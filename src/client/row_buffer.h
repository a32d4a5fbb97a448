/* Collects bytes as they come, and tells how many of them are whole rows. One thread at a time. */
#pragma once

#include "base/buffer.h"
#include "base/memory.h"
#include "rows/scan.h"

/* The most that a server sends in a block or takes in a body. */
#define ROW_LIMIT (256 * MIB)

/* Set the dialect, and leave the rest zero. */
struct row_buffer {
    struct dialect dialect; /* to cut by */
    struct span row_end;    /* the declared one, or the first row's; empty until that is known */
    struct buffer bytes;
    struct row_scan scan;
};

struct whole_rows {
    size_t size;
    uint64_t count;
};

/* The whole rows at the start. With is_all, no more bytes will come. */
struct whole_rows row_buffer_scan(struct row_buffer *rows, bool is_all);

/* The first of them, at most `count`. */
struct whole_rows row_buffer_first(const struct row_buffer *rows, uint64_t count);

/* Removes whole rows from the start. */
void row_buffer_drop(struct row_buffer *rows, size_t size);
