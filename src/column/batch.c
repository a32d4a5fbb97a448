#include "column/batch.h"

#include "base/memory.h"

struct batch *batch_new(size_t vector_count)
{
    struct batch *batch = xcalloc(1, sizeof *batch + vector_count * sizeof(struct vector));
    batch->vector_count = vector_count;
    return batch;
}

void batch_filter(struct batch *batch, const uint8_t *keep)
{
    if (!batch->rows || !memchr(keep, 0, batch->rows))
        return;
    size_t kept = 0;
    batch->kept = xmalloc(batch->rows * sizeof *batch->kept);
    for (size_t row = 0; row < batch->rows; kept += keep[row++])
        batch->kept[kept] = (uint32_t)row;
    for (size_t i = 0; i < batch->vector_count; i++) {
        if (kept)
            vector_filter(&batch->vectors[i], keep);
        else
            vector_clear(&batch->vectors[i]);
    }
    batch->weight = batch->weight / batch->rows * kept;
    batch->rows = kept;
}

void batch_free(struct batch *batch)
{
    for (struct batch *next; batch; batch = next) {
        next = batch->next;
        for (size_t i = 0; i < batch->vector_count; i++)
            vector_clear(&batch->vectors[i]);
        free(batch->kept);
        free(batch);
    }
}
