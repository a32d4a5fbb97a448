/* What a merge says comes next: rows of one slot's current keys. */
#pragma once

#include <stdint.h>

struct pick {
    uint32_t slot, first, count;
};
