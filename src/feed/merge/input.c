#include "feed/merge/input.h"

#include "base/budget.h"

#define MOST_MEMORY (112 * MIB) /* a fifth for blocks, and the rest for pages */
#define LEAST_MEMORY (12 * MIB)
#define SMALLEST_KEYED_BLOCK KIB
#define SPILL_STEP (256 * KIB)
#define SPILLED_BLOCK (24 * KIB)  /* larger ones take more memory, and are no faster */
#define DRAINED_GROUP (64 * MIB)  /* of text; in a larger one, reading a few pages twice matters little */
#define SMALLEST_BATCH (12 * KIB) /* below it, rendering more at once and leaving it on disk is faster */

/* What a keyed block holds for each row beside its text, but for long keys. */
enum { KEY_WEIGHT = 24 };

/* A store that cannot hold a row group of every file at once would be waited for page by page. */
static bool outgrows_read_ahead(const struct store *store, const struct order *order)
{
    enum { FEW_FILES = 4 };
    uint64_t bytes = 0;
    for (size_t i = 0; i < order->count; i++)
        bytes += order->files[i].file->groups->stored_size;
    return store->read_ahead && order->overlap > FEW_FILES &&
           bytes * order->overlap > store->read_ahead / 4 * order->count;
}

/* As pages and as text. Small merges should not wait for memory that they cannot use. */
static size_t most_of_use(const struct order *order, size_t memory)
{
    enum { TIMES_ITS_PAGES = 4 };
    size_t total = 0;
    for (const struct sorted_file *each = order->files; each < order->files + order->count; each++) {
        for (size_t i = 0; i < each->file->group_count && total < memory; i++)
            total += TIMES_ITS_PAGES * MIN(each->file->groups[i].unpacked_size, memory);
    }
    return MIN(total, memory);
}

void input_set_plan(struct input_set *set, const struct table *table, const struct order *order,
                    size_t threads, struct spill *spill)
{
    const struct scan_request *request = table->request;
    size_t depth = (2 * threads + order->overlap - 1) / order->overlap; /* few files must occupy all cores */
    size_t most = MOST_MEMORY - MIN(request->store->read_ahead, MOST_MEMORY / 2);
    size_t memory = MIN(most, MAX(budget_share(), LEAST_MEMORY));
    size_t size = memory / 5 / (order->overlap + threads) / (depth + 1);
    bool keeps_no_pages = size < SMALLEST_BATCH;
    size = keeps_no_pages ? MIN(4 * size, SPILLED_BLOCK) : size;
    *set = (struct input_set){.table = table,
                              .order = order,
                              .memory = most_of_use(order, memory),
                              .block_size = MAX(MIN(size, request->block_size), SMALLEST_KEYED_BLOCK),
                              .depth = depth,
                              .page_memory = memory / 5 * 4,
                              .keeps_no_pages = keeps_no_pages,
                              .drains_groups = outgrows_read_ahead(request->store, order),
                              .spill = spill};
}

void input_open(struct merge_input *input)
{
    const struct input_set *set = input->set;
    struct reading reading = table_reading(set->table, input->sorted->file);
    reading.row_weight += KEY_WEIGHT;
    reading.prefetches_one_group = set->drains_groups;
    reading.prepaid = set->page_memory / 2; /* one that holds more than all the others is never shed */
    input->reader = reader_new(&reading);
    if (!set->drains_groups)
        reader_prefetch(input->reader);
}

void input_close(struct merge_input *input)
{
    reader_free(input->reader);
    spill_queue_free(&input->spilled);
}

/* Counts what a reader holds now, and returns whether that is more than there is room for. */
static bool weigh_reader(struct merge_input *input)
{
    size_t before = input->pages_held, now = input->pages_held = reader_memory(input->reader);
    size_t total = atomic_fetch_add(&input->set->pages_held, now - before) + now - before;
    return now > before && total > input->set->page_memory && now < total / 2;
}

void input_shed(struct merge_input *input)
{
    if (!input->reader)
        return;
    reader_shed(input->reader);
    weigh_reader(input);
}

struct keyed_block *input_make_block(const struct merge_input *input, struct batch *batches,
                                     struct error *err)
{
    struct keyed_block *block = keyed_block_make(input->sorted, input->set->table->key_count, batches, err);
    batch_free(batches);
    return block;
}

/* Frees the batches. */
static bool spill_batches(struct merge_input *input, struct batch *batches, struct error *err)
{
    const struct input_set *set = input->set;
    struct cut_blocks cut = {0};
    bool ok = keyed_blocks_cut(input->sorted, set->table->key_count, batches, set->block_size, &cut, err);
    batch_free(batches);
    ok = ok && spill_put(set->spill, &input->spilled, &cut, err);
    cut_blocks_free(&cut);
    return ok;
}

/* Pages that are shed must be read again, so enough is spilled to pay for that, and a row group whose
 * end is near is finished. */
static bool spill_ahead(struct merge_input *input, struct error *err)
{
    const struct input_set *set = input->set;
    struct parquet_reader *reader = input->reader;
    size_t step = MIN(set->table->request->block_size, SPILL_STEP), done = 0;
    while (!reader_is_done(reader)) {
        size_t enough = MAX(2 * reader_memory(reader), step);
        uint64_t left = reader_left_in_group(reader);
        bool finishes_group = left && left <= MAX(2 * enough, set->drains_groups ? DRAINED_GROUP : 0);
        if (done >= enough && !finishes_group)
            break;
        struct batch *batches;
        if (!(finishes_group ? reader_next(reader, set->table->request->block_size, &batches, err)
                             : table_read(reader, step, &batches, err)))
            return false;
        for (const struct batch *batch = batches; batch; batch = batch->next)
            done += batch->weight;
        if (!spill_batches(input, batches, err))
            return false;
    }
    input_shed(input);
    return true;
}

/* Each batch finds its file's dictionaries gone from the cache, so it takes what its pages have left over. */
static size_t next_block_size(const struct merge_input *input)
{
    const struct input_set *set = input->set;
    size_t share = set->memory / set->order->overlap, pages = input->pages_held + input->pages_held / 8;
    if (!pages || pages > share || set->keeps_no_pages)
        return set->block_size;
    return MAX(set->block_size, MIN((share - pages) / (set->depth + 1), set->table->request->block_size));
}

bool input_read(struct merge_input *input, struct keyed_block **block, struct batch **batches,
                struct error *err)
{
    const struct input_set *set = input->set;
    if (!spill_queue_is_empty(&input->spilled))
        return (*block = spill_take(set->spill, &input->spilled, err)) != NULL;
    if (!table_read(input->reader, next_block_size(input), batches, err))
        return false;
    bool spills = weigh_reader(input) || set->keeps_no_pages ||
                  (set->drains_groups && reader_left_in_group(input->reader) <= DRAINED_GROUP);
    if (spills && !spill_ahead(input, err)) {
        batch_free(*batches);
        return false;
    }
    if (reader_is_done(input->reader))
        input->sorted->file->file->ops->rest(input->sorted->file->file);
    return true;
}

bool input_is_drained(const struct merge_input *input)
{
    return reader_is_done(input->reader) && spill_queue_is_empty(&input->spilled);
}

uint64_t input_first_bytes(const struct merge_input *input)
{
    return input->sorted->file->groups->stored_size;
}
