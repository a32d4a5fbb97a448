/* Serves a table in file order. A lane is a row group, or a run of small ones; taking a piece decodes it,
 * and a parallel stage renders it, so that even one row group keeps several cores busy. */
#include "feed/parquet/table.h"

#include "feed/parquet/open_files.h"

#include <malloc.h>
#include <pthread.h>

#define LANE_BYTES (4 * MIB)
#define LANE_ROWS 65536
#define READER_MEMORY (128 * MIB) /* for the pages of all lanes; one lane is always allowed */

/* Lanes are announced to the store this far ahead of those that are open. */
#define EXPECT_BYTES (24 * MIB)
enum { EXPECT_LANES = 64 };

struct stretch {
    struct lane lane;
    struct scan *scan;
    const struct table_file *file;
    size_t first_group, group_count;
    uint64_t stored_size;
    struct parquet_reader *reader; /* from when it is announced */
    size_t pieces, peak_memory;
};

struct scan {
    struct feed feed;
    struct table *table;
    struct stretch *stretches;
    pthread_mutex_t lock;
    size_t announced;
    size_t *lanes_left; /* for each file */
};

struct batch_piece {
    struct piece piece;
    struct batch *batches;
};

static void allow_lanes(struct scan *scan, uint64_t memory_a_lane)
{
    atomic_store(&scan->feed.lanes_at_once,
                 MAX(MIN(READER_MEMORY / (memory_a_lane + 1), usable_cores()), (size_t)1));
}

static enum step take(struct lane *lane, struct piece **piece, struct wait *wait, struct error *err)
{
    enum { PIECES_A_MEASURE = 16, WIDE_TABLE = 200 };
    struct stretch *stretch = (struct stretch *)lane;
    struct batch *batches;
    (void)wait;
    /* Each column costs something in each piece, so a very wide table gets larger ones. */
    size_t width = MIN(stretch->file->layout->selection.count / WIDE_TABLE + 1, (size_t)4);
    if (!table_read(stretch->reader, width * stretch->scan->table->request->block_size, &batches, err))
        return STEP_FAILED;
    if (!batches)
        return STEP_END;
    if (stretch->pieces++ % PIECES_A_MEASURE == 0) {
        stretch->peak_memory = MAX(stretch->peak_memory, reader_memory(stretch->reader));
        if (stretch->peak_memory)
            allow_lanes(stretch->scan, stretch->peak_memory);
    }
    struct batch_piece *taken = NEW(struct batch_piece);
    taken->batches = batches;
    for (; batches; batches = batches->next)
        taken->piece.source_bytes += batches->source_bytes;
    *piece = &taken->piece;
    return STEP_DONE;
}

/* Rows that follow each other in the file, so that the database's error log has each row's own number. */
static void find_runs(struct block *block, const struct batch *batch, const uint32_t *ends)
{
    struct run *run = NULL;
    uint64_t next_row = 0;
    for (uint32_t start = 0; batch; ends += batch->rows, batch = batch->next) {
        for (size_t row = 0, step = batch->kept ? 1 : batch->rows; row < batch->rows; row += step) {
            uint64_t number = batch_row_number(batch, row);
            if (!run || number != next_row) {
                run = (void *)buffer_reserve(&block->runs, sizeof *run);
                block->runs.size += sizeof *run;
                *run = (struct run){batch->offset, number, 0};
            }
            run->size += ends[row + step - 1] - start;
            start = ends[row + step - 1];
            next_row = number + step;
        }
        block->rows += batch->rows;
    }
    if (block->runs.size)
        memcpy(&block->place, block->runs.data, sizeof block->place);
    if (block->runs.size == sizeof *run)
        buffer_free(&block->runs);
}

static bool render(struct lane *lane, struct piece *piece, struct error *err)
{
    const struct table_file *file = ((struct stretch *)lane)->file;
    struct batch_piece *own = (struct batch_piece *)piece;
    struct buffer text = {0}, ends = {0};
    bool ok = table_render(file, own->batches, &text, &ends, err);
    if (ok && text.size) {
        piece->block = block_new(file->entry->name, 0, 0);
        find_runs(piece->block, own->batches, (void *)ends.data);
        block_adopt(piece->block, &text);
    }
    batch_free(own->batches);
    own->batches = NULL;
    buffer_free(&text);
    buffer_free(&ends);
    return ok;
}

static void free_piece(struct lane *lane, struct piece *piece)
{
    (void)lane;
    batch_free(((struct batch_piece *)piece)->batches);
    free(piece);
}

static void rest(struct lane *lane)
{
    open_files_rest(((struct stretch *)lane)->scan->table->open_files);
}

static void close_lane(struct lane *lane)
{
    struct stretch *stretch = (struct stretch *)lane;
    struct scan *scan = stretch->scan;
    pthread_mutex_lock(&scan->lock);
    bool is_last = --scan->lanes_left[stretch->file - scan->table->files] == 0;
    pthread_mutex_unlock(&scan->lock);
    reader_free(stretch->reader);
    stretch->reader = NULL;
    if (stretch->peak_memory > READER_MEMORY / 4) /* the next lane may draw on other threads' heaps */
        malloc_trim(0);
    if (is_last)
        stretch->file->file->ops->rest(stretch->file->file);
}

static void announce(const struct scan *scan, struct stretch *stretch)
{
    struct reading reading = table_reading(scan->table, stretch->file, READER_MEMORY / usable_cores());
    reading.groups += stretch->first_group;
    reading.group_count = stretch->group_count;

    stretch->reader = reader_new(&reading);
    reader_expect(stretch->reader);
}

static struct lane *open_lane(struct feed *feed, size_t index, struct error *err)
{
    struct scan *scan = (struct scan *)feed;
    size_t end = index + 1;
    (void)err;
    for (uint64_t bytes = 0; end < MIN(index + EXPECT_LANES, feed->lane_count) && bytes < EXPECT_BYTES;)
        bytes += scan->stretches[end++].stored_size;
    pthread_mutex_lock(&scan->lock);
    while (scan->announced < end)
        announce(scan, &scan->stretches[scan->announced++]);
    pthread_mutex_unlock(&scan->lock);
    return &scan->stretches[index].lane;
}

static void close_feed(struct feed *feed)
{
    struct scan *scan = (struct scan *)feed;
    for (size_t i = 0; i < scan->announced; i++)
        reader_free(scan->stretches[i].reader);
    table_close(scan->table);
    free(scan->stretches);
    free(scan->lanes_left);
    free(scan);
}

/* Returns how many. */
static size_t add_stretches(struct scan *scan, const struct table_file *file, struct buffer *stretches)
{
    static const struct stage STAGES[] = {{render, false}};
    static const struct lane_ops OPS = {take, STAGES, COUNT_OF(STAGES), free_piece, rest, close_lane};
    size_t count = 0;
    for (size_t next = 0; next < file->group_count; count++) {
        struct stretch stretch = {.lane.ops = &OPS, .scan = scan, .file = file, .first_group = next};
        for (uint64_t rows = 0;
             next < file->group_count && rows < LANE_ROWS && stretch.stored_size < LANE_BYTES; next++) {
            rows += file->groups[next].rows;
            stretch.stored_size += file->groups[next].stored_size;
            stretch.group_count++;
        }
        buffer_append(stretches, &stretch, sizeof stretch);
    }
    return count;
}

struct feed *scan_feed_open(struct table *table)
{
    static const struct feed_ops OPS = {open_lane, close_feed};
    struct scan *scan = NEW(struct scan);
    struct buffer stretches = {0};
    *scan = (struct scan){.feed = table_feed(table, &OPS),
                          .table = table,
                          .lock = PTHREAD_MUTEX_INITIALIZER,
                          .lanes_left = xcalloc(table->file_count, sizeof(size_t))};
    for (size_t i = 0; i < table->file_count; i++)
        scan->feed.lane_count += scan->lanes_left[i] = add_stretches(scan, &table->files[i], &stretches);
    scan->stretches = (void *)stretches.data;
    if (scan->stretches) /* until a lane has been measured, suppose that it holds a whole row group */
        allow_lanes(scan, scan->stretches->file->groups->unpacked_size);
    return &scan->feed;
}
