#include "base/memory.h"
#include "store/store.h"

struct load {
    uint64_t size;
    size_t index;
};

static bool lighter(struct load a, struct load b)
{
    return a.size != b.size ? a.size < b.size : a.index < b.index;
}

static int largest_first(const void *left, const void *right)
{
    const struct load *a = left, *b = right;
    if (a->size != b->size)
        return a->size > b->size ? -1 : 1;
    return a->index < b->index ? -1 : 1;
}

static void sink_top(struct load *heap, size_t count)
{
    for (size_t at = 0, child; (child = 2 * at + 1) < count; at = child) {
        if (child + 1 < count && lighter(heap[child + 1], heap[child]))
            child++;
        if (lighter(heap[at], heap[child]))
            return;
        struct load parent = heap[at];
        heap[at] = heap[child];
        heap[child] = parent;
    }
}

/* The largest item left goes to the lightest shard. */
void shard_choose(const uint64_t *sizes, size_t count, uint64_t index, uint64_t shards, bool *chosen)
{
    struct load *items = xcalloc(count, sizeof *items), *heap = xcalloc(shards, sizeof *heap);
    for (size_t i = 0; i < count; i++)
        items[i] = (struct load){sizes[i], i};
    for (size_t i = 0; i < shards; i++)
        heap[i].index = i;
    qsort(items, count, sizeof *items, largest_first);
    for (size_t i = 0; i < count; i++) {
        chosen[items[i].index] = heap[0].index == index;
        heap[0].size += items[i].size + 1;
        sink_top(heap, shards);
    }
    free(items);
    free(heap);
}
