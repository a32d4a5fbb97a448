/* The shape of a column: a tree whose leaves hold the values. It does not change once built. */
#pragma once

#include "column/type.h"

enum shape { SHAPE_PLAIN, SHAPE_LIST, SHAPE_MAP, SHAPE_STRUCT };

struct field {
    const char *name;
    enum shape shape;
    struct type type; /* of a plain field */

    /* Levels as in the Dremel paper, which Parquet follows. */
    uint8_t defined; /* the definition level from which it is not NULL; one more, and a list has an item */
    uint8_t repeats; /* the repetition level that continues a list or map */

    /* A list has its item; a map has its key and, as a rule, a value. */
    struct field *children;
    size_t child_count;
    size_t first_leaf, leaf_count; /* counted over the whole file */
};
