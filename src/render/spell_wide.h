/* Spells the commonest values four at a time, with AVX2. Each has a slot of its own in `out`. */
#pragma once

#include "column/vector.h"

enum { WIDE_STEP = 4, WIDE_SLOT_LIMIT = 48 };

/* Does whole steps until it meets a value that it cannot spell, and returns how many values it did.
 * That is none for other types and other processors. */
size_t spell_wide(char *out, const struct type *type, const union value *values, size_t count,
                  struct span *spans);
