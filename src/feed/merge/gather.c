#include "feed/merge/gather.h"

#include "base/memory.h"
#include "base/uncached.h"
#include "column/vector.h"

enum { SHORT_RUN = 512, LINE = PADDING };

/* Up to three lines go with no branch on their size, which could not be predicted. */
static inline void copy_short(char *out, struct span run)
{
    size_t last = MAX(run.size, (size_t)LINE) - LINE, second = MIN(last, (size_t)LINE);
    memcpy(out, run.data, LINE);
    memcpy(out + second, run.data + second, LINE);
    for (size_t at = 2 * LINE; at < last; at += LINE)
        memcpy(out + at, run.data + at, LINE);
    memcpy(out + last, run.data + last, LINE);
}

/* Rows come from many keyed blocks in turn, too many for the processor to see what is next. This copies
 * short runs until it has `enough` or meets a long one, and returns where they end. A run's first lines
 * were fetched with the run before it in its block. */
static char *gather_some(const struct span **next, const struct span *end, size_t enough, char *out)
{
    enum { AHEAD = 16 };
    const struct span *span = *next;
    for (const char *full = out + enough; span < end && out < full && span->size <= SHORT_RUN;
         out += span++->size) {
        if ((size_t)(end - span) > AHEAD) {
            __builtin_prefetch(span[AHEAD].data + span[AHEAD].size / 2 + LINE, 0, 2);
            __builtin_prefetch(span[AHEAD].data + span[AHEAD].size + LINE, 0, 2);
        }
        copy_short(out, *span);
    }
    *next = span;
    return out;
}

void gather(const struct span *spans, size_t count, char *out)
{
    enum { STAGED = 8192 };
    char staged[STAGED + SHORT_RUN + PADDING];
    for (const struct span *span = spans, *end = span + count; span < end;) {
        if (span->size > SHORT_RUN) {
            uncached_copy(out, span->data, span->size);
            out += span++->size;
        } else if (uncached_pays()) {
            size_t size = (size_t)(gather_some(&span, end, STAGED, staged) - staged);
            uncached_copy(out, staged, size);
            out += size;
        } else {
            out = gather_some(&span, end, STAGED, out);
        }
    }
    uncached_flush();
}
