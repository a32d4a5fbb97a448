/* Guards the usual values, short ones that need quotes at most, with AVX-512. Pure functions. */
#pragma once

#include "column/vector.h"
#include "render/fields.h"
#include "render/style.h"

enum { MARKS_WINDOW = 56 }; /* marks that one load holds, from any bit */

/* Values of a heap, with a bit for each byte from `start` on that is set if the byte is special. */
struct marked_heap {
    const char *bytes, *marks;
    size_t start;
};

/* Those that may have to change, by their place among the cells. */
struct suspects {
    uint32_t *places; /* with room for eight more than can come */
    size_t count;
};

/* Makes each of values [first, end) its own cell, and lists those that are marked or as long as the NULL
 * string. Returns where it stopped: at a value that is unusual, or at once if the processor has no fast way.
 */
size_t list_suspects_quickly(const struct style *style, struct marked_heap heap, const union value *values,
                             size_t first, size_t end, struct cells *cells, struct suspects *suspects);

/* Takes off the list those that need quotes and nothing more, and writes them at `room`. Returns the end. */
char *quote_quickly(const struct style *style, struct cells *cells, struct suspects *suspects, char *room);
