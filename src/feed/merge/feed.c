/* Serves a table as one sorted stream, in one split. Taking a chunk runs the merge, which only lists where
 * the rows lie. A parallel stage copies them into a block, and makes the keyed blocks that come next. */
#include "feed/merge.h"

#include "feed/merge/gather.h"
#include "feed/merge/prefetcher.h"
#include "feed/parquet/rows.h"
#include "merge/merge.h"
#include "table/open_files.h"

#include <inttypes.h>

enum { MERGE_FILES_LIMIT = 100000, PICKS = 256 };

struct sorted {
    struct feed feed;
    struct split split;
    const struct table *table;
    struct order order;
    struct prefetcher *prefetcher;
    struct merge *merge;
    struct spill *spill;
    struct parked_block *parked; /* for each file, while the merge is shed; otherwise NULL */
    struct current {
        struct keyed_block *block;
        const uint32_t *starts;
    } * current; /* for each file */
    struct pick picks[PICKS];
    size_t next_pick, pick_count;
    uint64_t rows, bytes;
    struct merged_chunk *abandoned;
};

struct merged_chunk {
    struct chunk chunk;
    struct buffer spans;
    struct run place;
    uint64_t rows;
    /* Keyed blocks that no later chunk uses. Chunks are freed in order, so by then no earlier one does. */
    struct keyed_block *spent;
    size_t spent_empty;
};

static struct sorted *sorted_of(struct split *split)
{
    return CONTAINER_OF(split, struct sorted, split);
}

static bool refuse_unsorted(const struct sorted *sorted, size_t file, uint64_t row, bool is_first,
                            struct error *err)
{
    const struct string_list *keys = &sorted->table->request->url.options.sorted;
    struct buffer text = {0};
    for (size_t i = 0; i < keys->count; i++)
        buffer_printf(&text, "%s%s", i ? "," : "", keys->items[i]);
    failure(err, "file %s is not sorted by %s: row %" PRIu64 " belongs before %s",
            sorted->order.files[file].file->file->location, buffer_text(&text), row,
            is_first ? "what the file's statistics give as its first key" : "a row above it");
    buffer_free(&text);
    return false;
}

static void spend(struct merged_chunk *chunk, struct keyed_block *block)
{
    if (block) {
        block->next = chunk->spent;
        chunk->spent = block;
    }
}

static void set_current(struct sorted *sorted, size_t file, struct keyed_block *block)
{
    sorted->current[file] = (struct current){block, block ? keyed_block_starts(block) : NULL};
}

static bool refill(struct sorted *sorted, struct merged_chunk *chunk, struct error *err)
{
    size_t file = merge_hungry(sorted->merge);
    struct keyed_block *block, *before = sorted->current[file].block;
    if (!prefetcher_charge(sorted->prefetcher, err))
        return false;
    if (!prefetcher_take(sorted->prefetcher, file, &block, err)) {
        spend(chunk, block);
        return false;
    }
    chunk->chunk.source_bytes += block ? block->source_bytes : 0;
    if (block && !block->rows) {
        spend(chunk, block);
        chunk->spent_empty++;
        return true;
    }
    spend(chunk, before);
    set_current(sorted, file, block);
    if (!block) {
        merge_end_slot(sorted->merge);
        return true;
    }
    struct keys keys = keyed_block_keys(block);
    if (!merge_feed(sorted->merge, &keys))
        return refuse_unsorted(sorted, file, block->first_row, !before, err);
    return !block->unsorted_row || refuse_unsorted(sorted, file, block->unsorted_row, false, err);
}

/* Returns whether the chunk has room for more. */
static bool add_picks(struct sorted *sorted, struct merged_chunk *chunk)
{
    size_t limit = sorted->feed.block_size, size = chunk->place.size, next = sorted->next_pick;
    struct span *spans = (void *)buffer_reserve(&chunk->spans, PICKS * sizeof *spans), *span = spans;
    for (size_t i = next; i < sorted->pick_count; i++)
        __builtin_prefetch(sorted->current[sorted->picks[i].slot].starts + sorted->picks[i].first + 1);
    for (; next < sorted->pick_count; next++) {
        struct pick pick = sorted->picks[next];
        struct current current = sorted->current[pick.slot];
        size_t start = current.starts[pick.first], bytes = current.starts[pick.first + pick.count] - start;
        if (size && size + bytes > limit)
            break;
        *span++ = (struct span){(const char *)current.block + start, bytes};
        size += bytes;
        chunk->rows += pick.count;
    }
    chunk->spans.size += (size_t)(span - spans) * sizeof *spans;
    chunk->place.size = size;
    sorted->next_pick = next;
    return next == sorted->pick_count;
}

static void free_chunk(struct split *split, struct chunk *chunk)
{
    struct merged_chunk *merged = (struct merged_chunk *)chunk;
    prefetcher_give_back(sorted_of(split)->prefetcher, merged->spent);
    buffer_free(&merged->spans);
    free(merged);
}

/* Earlier chunks may still be using what a failed one has spent, so that waits for the feed's end. */
static enum step abandon(struct sorted *sorted, struct merged_chunk *chunk)
{
    sorted->abandoned = chunk;
    return STEP_FAILED;
}

static void shed(struct split *split)
{
    struct sorted *sorted = sorted_of(split);
    size_t bytes = 0;
    if (sorted->parked)
        return;
    sorted->parked = xcalloc(sorted->order.count, sizeof *sorted->parked);
    for (size_t i = 0; i < sorted->order.count; i++) {
        sorted->parked[i].block = sorted->current[i].block;
        bytes += spill_park(sorted->spill, &sorted->parked[i]);
        set_current(sorted, i, sorted->parked[i].block);
    }
    prefetcher_shed(sorted->prefetcher, bytes);
}

static bool resume(struct sorted *sorted, struct error *err)
{
    if (!prefetcher_charge(sorted->prefetcher, err))
        return false;
    for (size_t i = 0; i < sorted->order.count; i++) {
        if (!spill_unpark(sorted->spill, &sorted->parked[i], err))
            return false;
        set_current(sorted, i, sorted->parked[i].block);
        if (sorted->current[i].block) {
            struct keys keys = keyed_block_keys(sorted->current[i].block);
            merge_move_keys(sorted->merge, i, &keys);
        }
    }
    free(sorted->parked);
    sorted->parked = NULL;
    return true;
}

static enum step take(struct split *split, struct chunk **chunk, struct wait *wait, struct error *err)
{
    struct sorted *sorted = sorted_of(split);
    (void)wait;
    if (merge_is_done(sorted->merge))
        return STEP_END;
    if (sorted->parked && !resume(sorted, err))
        return STEP_FAILED;
    struct merged_chunk *merged = NEW(struct merged_chunk);
    merged->place = (struct run){sorted->bytes, sorted->rows + 1, 0};
    /* Where `where` leaves nothing, the chunk still ends, so that other workers get a turn. */
    while (add_picks(sorted, merged) && !merge_is_done(sorted->merge) &&
           merged->spent_empty < sorted->feed.threads) {
        if (merge_hungry(sorted->merge) != NO_SLOT && !refill(sorted, merged, err))
            return abandon(sorted, merged);
        workers_yield(); /* the first chunk waits for a block of every file */
        sorted->pick_count = merge_pick(sorted->merge, sorted->picks, PICKS);
        sorted->next_pick = 0;
    }
    sorted->rows += merged->rows;
    sorted->bytes += merged->place.size;
    *chunk = &merged->chunk;
    return STEP_DONE;
}

static bool finish(struct split *split, struct chunk *chunk, struct error *err)
{
    struct sorted *sorted = sorted_of(split);
    struct merged_chunk *merged = (struct merged_chunk *)chunk;
    const struct scan_request *request = sorted->table->request;
    if (merged->rows) {
        struct buffer text = {0};
        gather((void *)merged->spans.data, merged->spans.size / sizeof(struct span),
               buffer_reserve(&text, merged->place.size + PADDING));
        text.size = merged->place.size;
        chunk->block = block_new(request->forced_files ? request->forced_files : request->url.path,
                                 merged->place.offset, merged->place.line);
        chunk->block->rows = merged->rows;
        block_adopt(chunk->block, &text);
    }
    return prefetcher_work(sorted->prefetcher, err);
}

static void rest(struct split *split)
{
    open_files_rest(sorted_of(split)->table->open_files);
}

static struct split *open_split(struct feed *feed, size_t index, struct error *err)
{
    (void)index;
    (void)err;
    return &((struct sorted *)feed)->split;
}

static void close_feed(struct feed *feed)
{
    struct sorted *sorted = (struct sorted *)feed;
    if (sorted->abandoned)
        free_chunk(&sorted->split, &sorted->abandoned->chunk);
    for (size_t i = 0; i < sorted->order.count; i++)
        free(sorted->current[i].block);
    free(sorted->current);
    free(sorted->parked);
    merge_free(sorted->merge);
    prefetcher_free(sorted->prefetcher);
    spill_free(sorted->spill);
    order_free(&sorted->order);
    free(sorted);
}

struct feed *merge_feed_open(const struct table *table, struct error *err)
{
    static const struct stage STAGES[] = {{finish, false}};
    static const struct split_ops SPLIT_OPS = {take, STAGES, COUNT_OF(STAGES), free_chunk, rest, rest};
    static const struct feed_ops OPS = {open_split, close_feed};
    struct order order = {0};
    if (table->entry_count > MERGE_FILES_LIMIT)
        refuse(err, STATUS_BAD_REQUEST,
               "bad option: sorted: %zu files are too many to merge; the limit is %d", table->entry_count,
               MERGE_FILES_LIMIT);
    if (table->entry_count > MERGE_FILES_LIMIT || !order_plan(&order, table, err)) {
        order_free(&order);
        return NULL;
    }
    struct sorted *sorted = NEW(struct sorted);
    struct keys bounds = key_builder_view(&order.bounds);
    *sorted = (struct sorted){.feed = table_feed(table, &OPS),
                              .split = {&SPLIT_OPS, shed},
                              .spill = spill_new(),
                              .table = table,
                              .order = order,
                              .merge = merge_new(&bounds),
                              .current = xcalloc(order.count, sizeof *sorted->current)};
    sorted->feed.split_count = 1;
    sorted->feed.threads = table_threads(table);
    sorted->prefetcher = prefetcher_new(table, &sorted->order, sorted->feed.threads, sorted->spill);
    return &sorted->feed;
}
