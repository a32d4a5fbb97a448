/* Decides how far a chunk's statistics can be trusted. */
#pragma once

#include "parquet/footer.h"

/* What the file says that min_value and max_value are ordered by. */
enum column_order { ORDER_UNKNOWN, ORDER_OF_TYPE, ORDER_IEEE_754, ORDER_OF_INT96 };

/* From the bytes of a Statistics struct, for a leaf that is not repeated. Release with free(). */
struct statistics *statistics_parse(struct span bytes, const struct leaf *leaf, enum column_order order,
                                    uint64_t rows);
