/* Finds the bytes of a set, 64 at a step. */
#pragma once

#include "render/style.h"

/* Sets a bit in `marks` for each byte of words * 64 that is in the set. */
typedef void mark_function(const char *data, size_t words, const struct byte_set *set, uint64_t *marks);

/* With the best instructions that this processor has. */
mark_function mark_bytes;

/* With those that every processor of its kind has, and with no vectors at all. */
mark_function mark_bytes_baseline, mark_bytes_scalar;
