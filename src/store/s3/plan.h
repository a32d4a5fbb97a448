/* The sets of ranges that have been announced and not yet begun, in order. All zeros is an empty plan.
 * One thread at a time. */
#pragma once

#include "base/buffer.h"
#include "store/store.h"

struct plan {
    struct buffer steps;
    size_t taken;
};

/* Leaves out what lies past the object's end. */
void plan_add_set(struct plan *plan, const struct byte_range *ranges, size_t count, uint64_t object_size);

/* Takes the next range: a set's ranges come by offset. False if there is none. */
bool plan_take(struct plan *plan, struct byte_range *range, bool *ends_set);

bool plan_covers(const struct plan *plan, uint64_t offset);
void plan_free(struct plan *plan);
