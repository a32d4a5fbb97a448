/* Unpacks the usual elements of a Snappy stream, 32 at a step, with AVX-512. No state. */
#pragma once

#include "base/dialect.h"

/* Goes on from out[*made], and moves `packed` and `made` past what it has done. It stops short of the last
 * elements, of long literals and far copies, and of damage. It does nothing without AVX-512. */
void snappy_unpack_usual(struct span *packed, char *out, size_t size, size_t *made);
