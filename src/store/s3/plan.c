#include "store/s3/plan.h"

#include "base/memory.h"

struct plan_step {
    struct byte_range range;
    bool ends_set;
};

static struct plan_step *steps_of(const struct plan *plan)
{
    return (void *)plan->steps.data;
}

static size_t count_of(const struct plan *plan)
{
    return plan->steps.size / sizeof(struct plan_step);
}

static int by_offset(const void *left, const void *right)
{
    const struct plan_step *a = left, *b = right;
    return (a->range.offset > b->range.offset) - (a->range.offset < b->range.offset);
}

void plan_add_set(struct plan *plan, const struct byte_range *ranges, size_t count, uint64_t object_size)
{
    size_t first = count_of(plan);
    for (const struct byte_range *range = ranges; range < ranges + count; range++) {
        if (range->size && range->offset < object_size) {
            struct plan_step step = {{range->offset, MIN(range->size, object_size - range->offset)}, false};
            buffer_append(&plan->steps, &step, sizeof step);
        }
    }
    if (count_of(plan) > first) {
        qsort(steps_of(plan) + first, count_of(plan) - first, sizeof(struct plan_step), by_offset);
        steps_of(plan)[count_of(plan) - 1].ends_set = true;
    }
}

bool plan_take(struct plan *plan, struct byte_range *range, bool *ends_set)
{
    if (plan->taken == count_of(plan))
        return false;
    struct plan_step step = steps_of(plan)[plan->taken++];
    *range = step.range;
    *ends_set = step.ends_set;
    if (2 * plan->taken >= count_of(plan)) {
        plan->steps.size -= plan->taken * sizeof step;
        memmove(plan->steps.data, steps_of(plan) + plan->taken, plan->steps.size);
        plan->taken = 0;
    }
    return true;
}

bool plan_covers(const struct plan *plan, uint64_t offset)
{
    for (size_t i = plan->taken; i < count_of(plan); i++) {
        struct byte_range range = steps_of(plan)[i].range;
        if (range.offset <= offset && offset - range.offset < range.size)
            return true;
    }
    return false;
}

void plan_free(struct plan *plan)
{
    buffer_free(&plan->steps);
    plan->taken = 0;
}
