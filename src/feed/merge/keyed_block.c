#include "feed/merge/keyed_block.h"

#define TEXT_AT offsetof(struct keyed_block, text)

struct rendered_rows {
    struct key_builder builder;
    struct keys keys;
    size_t unsorted;    /* the first row that sorts before the one above it */
    struct buffer text; /* it has room for a block's fields before the rows */
    uint32_t *starts;   /* in that, and one more */
    uint64_t source_bytes;
};

static size_t start_of(const uint32_t *ends, size_t row)
{
    return ends && row ? ends[row - 1] : 0;
}

/* Rows are asked for in ascending order. */
struct row_finder {
    const struct batch *batch;
    size_t first;
};

static uint64_t row_number(struct row_finder *finder, size_t row)
{
    for (; finder->batch; finder->batch = finder->batch->next) {
        if (row < finder->first + finder->batch->rows)
            return batch_row_number(finder->batch, row - finder->first);
        finder->first += finder->batch->rows;
    }
    return 0;
}

static size_t tail_bytes_of(const struct rendered_rows *all, size_t first, size_t end)
{
    return start_of(all->keys.tail_ends, end) - start_of(all->keys.tail_ends, first);
}

static size_t bytes_of(const struct rendered_rows *all, size_t first, size_t end)
{
    return (end - first) * (sizeof(struct key_head) + 2 * sizeof(uint32_t)) + all->starts[end] -
           all->starts[first] + tail_bytes_of(all, first, end);
}

/* Blocks are asked for in order. */
static struct keyed_block fields_of(const struct rendered_rows *all, struct row_finder *finder, size_t first,
                                    size_t end)
{
    size_t rows = end - first, tail_bytes = tail_bytes_of(all, first, end);
    size_t heads_at =
        roundup(TEXT_AT + all->starts[end] - all->starts[first] + PADDING, sizeof(struct key_head));
    struct keyed_block block = {.size = heads_at + rows * sizeof(struct key_head) +
                                        (rows + 1) * sizeof(uint32_t) +
                                        (tail_bytes ? rows * sizeof(uint32_t) + tail_bytes : 0),
                                .heads_at = heads_at,
                                .rows = rows,
                                .tail_bytes = tail_bytes,
                                .first_row = rows ? row_number(finder, first) : 0,
                                .source_bytes = first ? 0 : all->source_bytes};
    if (first <= all->unsorted && all->unsorted < end)
        block.unsorted_row = row_number(finder, all->unsorted);
    return block;
}

/* Writes what lies at a block's heads_at and after. */
static void put_keys(const struct rendered_rows *all, size_t first, const struct keyed_block *block,
                     void *out)
{
    size_t rows = block->rows, tail_start = start_of(all->keys.tail_ends, first);
    struct key_head *heads = out;
    uint32_t *starts = (void *)(heads + rows), *tail_ends = starts + rows + 1;
    for (size_t i = 0, shift = all->starts[first] - TEXT_AT; i <= rows; i++)
        starts[i] = (uint32_t)(all->starts[first + i] - shift);
    for (size_t i = 0; block->tail_bytes && i < rows; i++)
        tail_ends[i] = (uint32_t)(all->keys.tail_ends[first + i] - tail_start);
    if (block->tail_bytes)
        memcpy(tail_ends + rows, all->keys.tails + tail_start, block->tail_bytes);
    if (rows)
        memcpy(heads, all->keys.heads + first, rows * sizeof *heads);
}

static bool render(const struct sorted_file *sorted, size_t key_count, struct batch *batches,
                   bool is_for_later, struct rendered_rows *all, struct error *err)
{
    struct buffer starts = {0};
    buffer_append(&all->text, &(struct keyed_block){0}, TEXT_AT);
    buffer_append(&starts, &(uint32_t){TEXT_AT}, sizeof(uint32_t));
    bool ok = table_render(sorted->file, batches, is_for_later, &all->text, &starts, err);
    all->starts = (void *)starts.data;
    for (const struct batch *batch = batches; ok && batch; batch = batch->next) {
        key_builder_add_batch(&all->builder, sorted->keys, key_count, batch);
        all->source_bytes += batch->source_bytes;
    }
    all->keys = key_builder_view(&all->builder);
    all->unsorted = keys_first_out_of_order(&all->keys);
    return ok;
}

static void rendered_rows_free(struct rendered_rows *all)
{
    key_builder_free(&all->builder);
    buffer_free(&all->text);
    free(all->starts);
}

struct keyed_block *keyed_block_make(const struct sorted_file *sorted, size_t key_count,
                                     struct batch *batches, struct error *err)
{
    struct rendered_rows all = {0};
    struct keyed_block *block = NULL;
    if (render(sorted, key_count, batches, true, &all, err)) {
        const struct keyed_block fields =
            fields_of(&all, &(struct row_finder){batches, 0}, 0, all.keys.count);
        block = xrealloc(all.text.data, fields.size);
        *block = fields;
        memset((char *)block + all.text.size, 0, fields.heads_at - all.text.size);
        put_keys(&all, 0, block, (char *)block + fields.heads_at);
        all.text = (struct buffer){0};
    }
    rendered_rows_free(&all);
    return block;
}

/* The first piece is an allocation, which holds the last as well. */
static void add_pieces(struct cut_blocks *cut, const struct rendered_rows *all, size_t first,
                       const struct keyed_block *fields)
{
    static const char ZEROS[PADDING + sizeof(struct key_head)];
    size_t key_bytes = fields->size - fields->heads_at;
    struct span text = {all->text.data + all->starts[first],
                        all->starts[first + fields->rows] - all->starts[first]};
    char *own = memcpy(xmalloc(TEXT_AT + key_bytes), fields, TEXT_AT);
    put_keys(all, first, fields, own + TEXT_AT);
    const struct span pieces[PIECES_A_BLOCK] = {
        {own, TEXT_AT}, text, {ZEROS, fields->heads_at - TEXT_AT - text.size}, {own + TEXT_AT, key_bytes}};
    buffer_append(&cut->pieces, pieces, sizeof pieces);
}

/* As many rows as fit, and at least one if there are any. */
static size_t end_of_block(const struct rendered_rows *all, size_t first, size_t size)
{
    size_t fitting = MIN(first + 1, all->keys.count), beyond = all->keys.count + 1;
    while (fitting + 1 < beyond) {
        size_t middle = (fitting + beyond) / 2;
        *(bytes_of(all, first, middle) <= size ? &fitting : &beyond) = middle;
    }
    return fitting;
}

bool keyed_blocks_cut(const struct sorted_file *sorted, size_t key_count, struct batch *batches, size_t size,
                      struct cut_blocks *cut, struct error *err)
{
    struct rendered_rows all = {0};
    struct row_finder finder = {batches, 0};
    bool ok = render(sorted, key_count, batches, false, &all, err);
    for (size_t first = 0; ok && (first < all.keys.count || !cut->pieces.size);) {
        const struct keyed_block fields = fields_of(&all, &finder, first, end_of_block(&all, first, size));
        add_pieces(cut, &all, first, &fields);
        first += fields.rows;
    }
    cut->text = all.text;
    all.text = (struct buffer){0};
    rendered_rows_free(&all);
    return ok;
}

void cut_blocks_free(struct cut_blocks *cut)
{
    const struct span *pieces = (void *)cut->pieces.data;
    for (size_t i = 0; i < cut->pieces.size / sizeof *pieces; i += PIECES_A_BLOCK)
        free((void *)pieces[i].data);
    buffer_free(&cut->pieces);
    buffer_free(&cut->text);
}

void keyed_blocks_free(struct keyed_block *block)
{
    for (struct keyed_block *next; block; block = next) {
        next = block->next;
        free(block);
    }
}
