#include "feed/parquet/supply.h"

#include "feed/parquet/spill.h"

#include <malloc.h>
#include <sys/queue.h>

#define MERGE_MEMORY (112 * MIB) /* a fifth for parcels, and the rest for pages */
#define SMALLEST_PARCEL KIB
#define SPILL_STEP (256 * KIB)
#define DRAINED_GROUP (64 * MIB)  /* of text; in a larger one, reading a few pages twice matters little */
#define SMALLEST_BATCH (12 * KIB) /* below it, rendering more at once and leaving it on disk is faster */

/* What a parcel holds for each row beside its text, but for long keys. */
enum { KEY_WEIGHT = 24 };

/* Files are announced to the store this far ahead of the merge. */
#define EXPECT_BYTES (24 * MIB)
enum { EXPECT_FILES = 64, FEW_FILES = 4 };

/* A place in a file's line of parcels, filled when one has been made. */
struct delivery {
    STAILQ_ENTRY(delivery) link;
    struct parcel *parcel;
};

struct source {
    const struct sorted_file *sorted;
    STAILQ_HEAD(, delivery) deliveries;
    STAILQ_ENTRY(source) in_queue;
    size_t delivery_count;
    bool is_busy; /* in the queue, or being read: then what follows is one worker's */
    bool is_drained, has_started;
    struct parquet_reader *reader;
    size_t reader_memory;
    struct spill_queue spilled;
};

struct supply {
    const struct table *table;
    const struct order *order;
    size_t threads, parcel_size, depth, reader_budget;
    bool keeps_no_pages; /* then parcels have the memory that pages would have had */
    bool drains_groups;  /* see outgrows_read_ahead */
    atomic_size_t reader_memory, parcel_memory;
    struct spill spill;

    pthread_mutex_t lock;
    pthread_cond_t changed;
    STAILQ_HEAD(, source) queue;
    size_t queued;
    size_t started, wanted, announced; /* counts of files, in order of their bounds */
    uint64_t announced_bytes;          /* of those announced and not yet started */
    bool has_failed;
    struct error err;
    struct source sources[];
};

/* A store that cannot hold a row group of every file at once would be waited for page by page. Then each
 * row group is announced only when its turn is near, and read to its end in one go. */
static bool outgrows_read_ahead(const struct store *store, const struct order *order)
{
    uint64_t bytes = 0;
    for (size_t i = 0; i < order->count; i++)
        bytes += order->files[i].file->groups->stored_size;
    return store->read_ahead && order->overlap > FEW_FILES &&
           bytes * order->overlap > store->read_ahead / 4 * order->count;
}

struct supply *supply_new(const struct table *table, const struct order *order, size_t threads)
{
    struct supply *supply = xcalloc(1, sizeof *supply + order->count * sizeof(struct source));
    size_t depth =
        (2 * threads + order->overlap - 1) / order->overlap; /* few files must still occupy all cores */
    size_t memory = MERGE_MEMORY - MIN(table->request->store->read_ahead, MERGE_MEMORY / 2);
    size_t size = memory / 5 / (order->overlap + threads) / (depth + 1);
    bool keeps_no_pages = size < SMALLEST_BATCH;
    size *= keeps_no_pages ? 4 : 1;
    *supply = (struct supply){.table = table,
                              .order = order,
                              .threads = threads,
                              .parcel_size = MAX(MIN(size, table->request->block_size), SMALLEST_PARCEL),
                              .depth = depth,
                              .reader_budget = memory / 5 * 4,
                              .keeps_no_pages = keeps_no_pages,
                              .drains_groups = outgrows_read_ahead(table->request->store, order),
                              .spill = SPILL_INITIALIZER,
                              .lock = PTHREAD_MUTEX_INITIALIZER,
                              .changed = PTHREAD_COND_INITIALIZER};
    STAILQ_INIT(&supply->queue);
    for (size_t i = 0; i < order->count; i++) {
        supply->sources[i].sorted = &order->files[i];
        STAILQ_INIT(&supply->sources[i].deliveries);
    }
    return supply;
}

void supply_free(struct supply *supply)
{
    for (struct source *source = supply->sources; source < supply->sources + supply->order->count; source++) {
        for (struct delivery *delivery; (delivery = STAILQ_FIRST(&source->deliveries)); free(delivery)) {
            STAILQ_REMOVE_HEAD(&source->deliveries, link);
            parcels_free(delivery->parcel);
        }
        reader_free(source->reader);
        buffer_free(&source->spilled.places);
    }
    spill_close(&supply->spill);
    if (supply->order->overlap > 2 * supply->threads) /* the next merge may draw on other threads' heaps */
        malloc_trim(0);
    free(supply);
}

/* Counts what a reader holds now, and returns whether that is more than there is room for. */
static bool weigh_reader(struct supply *supply, struct source *source)
{
    size_t before = source->reader_memory, now = source->reader_memory = reader_memory(source->reader);
    size_t total = atomic_fetch_add(&supply->reader_memory, now - before) + now - before;
    return now > before && total > supply->reader_budget && now < total / 2;
}

static struct parcel *make_parcels(const struct supply *supply, const struct source *source,
                                   struct batch *batches, size_t size, struct error *err)
{
    struct parcel *parcels = parcels_make(source->sorted, supply->table->key_count, batches, size, err);
    batch_free(batches);
    return parcels;
}

/* Pages that are shed must be read again, so enough is spilled to pay for that, and a row group whose
 * end is near is finished. */
static bool spill_ahead(struct supply *supply, struct source *source, struct error *err)
{
    struct parquet_reader *reader = source->reader;
    size_t step = MIN(supply->table->request->block_size, SPILL_STEP), done = 0;
    while (!reader_is_done(reader)) {
        size_t enough = MAX(2 * reader_memory(reader), step);
        uint64_t left = reader_left_in_group(reader);
        bool finishes_group = left && left <= MAX(2 * enough, supply->drains_groups ? DRAINED_GROUP : 0);
        if (done >= enough && !finishes_group)
            break;
        struct batch *batches;
        if (!(finishes_group ? reader_next : table_read)(reader, step, &batches, err))
            return false;
        for (const struct batch *batch = batches; batch; batch = batch->next)
            done += batch->weight;
        struct parcel *parcels = make_parcels(supply, source, batches, supply->parcel_size, err);
        if (!parcels || !spill_put(&supply->spill, &source->spilled, parcels, err))
            return false;
    }
    reader_shed(reader);
    weigh_reader(supply, source);
    return true;
}

/* The part that must go in order. It yields a parcel, or else batches to make one from. */
static bool read_next(struct supply *supply, struct source *source, struct parcel **parcel,
                      struct batch **batches, struct error *err)
{
    if (!spill_queue_is_empty(&source->spilled))
        return (*parcel = spill_take(&supply->spill, &source->spilled, err)) != NULL;
    if (!table_read(source->reader, supply->parcel_size, batches, err))
        return false;
    bool spills = weigh_reader(supply, source) || supply->keeps_no_pages ||
                  (supply->drains_groups && reader_left_in_group(source->reader) <= DRAINED_GROUP);
    if (spills && !spill_ahead(supply, source, err))
        return false;
    if (reader_is_done(source->reader))
        source->sorted->file->file->ops->rest(source->sorted->file->file);
    return true;
}

static void want(struct supply *supply, struct source *source)
{
    if (source->is_busy || source->is_drained || source->delivery_count >= supply->depth)
        return;
    source->is_busy = true;
    STAILQ_INSERT_TAIL(&supply->queue, source, in_queue);
    supply->queued++;
    pthread_cond_signal(&supply->changed);
}

static bool count_parcel(struct supply *supply, const struct parcel *parcel, struct error *err)
{
    size_t total =
        atomic_fetch_add(&supply->parcel_memory, parcel->size) + atomic_load(&supply->reader_memory);
    return total <= MERGE_MEMORY_LIMIT || failure(err,
                                                  "the merge would take more than %zu MiB of memory, since "
                                                  "it holds two rows or more of each of %zu files "
                                                  "that overlap; merge fewer files or columns at a time",
                                                  MERGE_MEMORY_LIMIT / MIB, supply->order->overlap);
}

static uint64_t first_bytes(const struct source *source)
{
    return source->sorted->file->groups->stored_size;
}

/* No worker has a source while it is in the queue. */
static void announce_queue(struct supply *supply)
{
    struct source *source = STAILQ_FIRST(&supply->queue);
    uint64_t bytes = 0;
    for (size_t i = 0; source && i < EXPECT_FILES && bytes < EXPECT_BYTES;
         i++, source = STAILQ_NEXT(source, in_queue)) {
        if (spill_queue_is_empty(&source->spilled)) {
            reader_expect(source->reader);
            bytes += first_bytes(source);
        }
    }
}

/* Called with the lock, which it gives up meanwhile. */
static void serve_queue(struct supply *supply)
{
    struct source *source = STAILQ_FIRST(&supply->queue);
    struct delivery *delivery = NEW(struct delivery);
    struct parcel *parcel = NULL;
    struct batch *batches = NULL;
    struct error err;
    if (supply->drains_groups)
        announce_queue(supply);
    STAILQ_REMOVE_HEAD(&supply->queue, in_queue);
    supply->queued--;
    STAILQ_INSERT_TAIL(&source->deliveries, delivery, link);
    source->delivery_count++;
    pthread_mutex_unlock(&supply->lock);
    bool ok = read_next(supply, source, &parcel, &batches, &err);
    if (ok) {
        pthread_mutex_lock(&supply->lock);
        source->is_drained = reader_is_done(source->reader) && spill_queue_is_empty(&source->spilled);
        source->is_busy = false;
        want(supply, source);
        pthread_mutex_unlock(&supply->lock);
    } else {
        batch_free(batches);
    }
    ok = ok && (parcel || (parcel = make_parcels(supply, source, batches, SIZE_MAX, &err))) &&
         count_parcel(supply, parcel, &err);
    pthread_mutex_lock(&supply->lock);
    delivery->parcel = parcel;
    if (!ok && !supply->has_failed) {
        supply->has_failed = true;
        supply->err = err;
    }
    pthread_cond_signal(&supply->changed);
}

static bool unlock_with_result(struct supply *supply, struct error *err)
{
    bool ok = !supply->has_failed;
    if (!ok)
        *err = supply->err;
    pthread_mutex_unlock(&supply->lock);
    return ok;
}

bool supply_work(struct supply *supply, struct error *err)
{
    pthread_mutex_lock(&supply->lock);
    for (size_t left = supply->queued; left && supply->queued && !supply->has_failed; left--)
        serve_queue(supply);
    return unlock_with_result(supply, err);
}

static bool work_beside(void *supply, size_t index, struct error *err)
{
    (void)index;
    return supply_work(supply, err);
}

/* Starts on the files that the merge will come to next. */
static void look_ahead(struct supply *supply, struct source *source)
{
    const struct order *order = supply->order;
    size_t reach = MIN(order->overlap, 8 * supply->threads) + 1;
    source->has_started = true;
    supply->started++;
    while (supply->announced < order->count &&
           supply->announced < supply->started + MAX(reach, (size_t)EXPECT_FILES) &&
           (supply->announced < supply->started + reach || supply->announced_bytes < EXPECT_BYTES)) {
        struct source *next = &supply->sources[order->by_bound[supply->announced++]];
        struct reading reading =
            table_reading(supply->table, next->sorted->file, supply->reader_budget / order->overlap);
        reading.row_weight += KEY_WEIGHT;
        reading.expects_one_group = supply->drains_groups;
        next->reader = reader_new(&reading);
        if (!supply->drains_groups)
            reader_expect(next->reader);
        supply->announced_bytes += first_bytes(next);
    }
    supply->announced_bytes -= first_bytes(source);
    while (supply->wanted < MIN(supply->started + reach, order->count))
        want(supply, &supply->sources[order->by_bound[supply->wanted++]]);
}

/* A backlog, as at the start, is worth calling other workers to. */
static void help_or_wait(struct supply *supply)
{
    struct error ignored; /* the supply keeps it */
    if (supply->queued > 2 * supply->threads) {
        pthread_mutex_unlock(&supply->lock);
        workers_for_each(supply->threads, supply->threads, work_beside, supply, &ignored);
        pthread_mutex_lock(&supply->lock);
    } else if (supply->queued) {
        serve_queue(supply);
    } else {
        pthread_cond_wait(&supply->changed, &supply->lock);
    }
}

bool supply_take(struct supply *supply, size_t file, struct parcel **parcel, struct error *err)
{
    struct source *source = &supply->sources[file];
    *parcel = NULL;
    pthread_mutex_lock(&supply->lock);
    if (!source->has_started)
        look_ahead(supply, source);
    while (!supply->has_failed && !*parcel && (source->delivery_count || !source->is_drained)) {
        struct delivery *delivery = STAILQ_FIRST(&source->deliveries);
        if (!delivery || !delivery->parcel) {
            help_or_wait(supply);
            continue;
        }
        *parcel = delivery->parcel;
        STAILQ_REMOVE_HEAD(&source->deliveries, link);
        source->delivery_count--;
        free(delivery);
        want(supply, source);
    }
    return unlock_with_result(supply, err);
}

void supply_give_back(struct supply *supply, struct parcel *parcels)
{
    for (const struct parcel *parcel = parcels; parcel; parcel = parcel->next)
        atomic_fetch_sub(&supply->parcel_memory, parcel->size);
    parcels_free(parcels);
}
