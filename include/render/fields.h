/* Finished fields, each with padding behind it. */
#pragma once

#include "base/buffer.h"
#include "base/dialect.h"

struct cells {
    struct span *spans;
    size_t longest;
    struct buffer guarded; /* holds those that had to change */
    size_t failed;         /* with a cause: the one that cannot be written */
};
