/* Quotes or escapes text so that the database reads it back as one value: never as two, as NULL
 * or as the end of its input. */
#pragma once

#include "column/vector.h"
#include "render/fields.h"
#include "render/style.h"

/* Makes a cell of each value of a padded heap. Returns NULL, or a cause. `marks` is scratch. */
const char *guard_values(const struct style *style, const char *heap, const union value *values, size_t count,
                         struct cells *cells, struct buffer *marks);

/* Both sides are padded. Returns the end. */
static inline char *copy_padded(char *out, const char *from, size_t size)
{
    memcpy(out, from, 32);
    if (size > 32)
        memcpy(out + 32, from + 32, size - 32);
    return out + size;
}
