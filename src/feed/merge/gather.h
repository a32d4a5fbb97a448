/* Copies the rows that a merge has picked into one block. Any thread may call it. */
#pragma once

#include "base/dialect.h"

/* Each span has PADDING bytes behind it, and so has their room at `out`. */
void gather(const struct span *spans, size_t count, char *out);
