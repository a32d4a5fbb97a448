/* Serves a table as one sorted stream, in one lane. Taking a piece runs the merge, which only lists where
 * the rows lie; a parallel stage copies them into a block, and makes the parcels that are needed next. */
#include "feed/parquet/open_files.h"
#include "feed/parquet/supply.h"
#include "merge/merge.h"

#include <inttypes.h>

enum { MERGE_FILES_LIMIT = 100000, PICKS = 256 };

struct sorted {
    struct feed feed;
    struct lane lane;
    struct table *table;
    struct order order;
    struct supply *supply;
    struct merge *merge;
    struct current {
        struct parcel *parcel;
        const uint32_t *starts;
    } * current; /* for each file */
    struct pick picks[PICKS];
    size_t next_pick, pick_count;
    uint64_t rows, bytes;
    struct merged_piece *abandoned;
};

struct merged_piece {
    struct piece piece;
    struct buffer spans;
    struct run place;
    uint64_t rows;
    /* Parcels that no later piece uses. Pieces are freed in order, so by then no earlier one does. */
    struct parcel *spent;
    size_t spent_empty;
};

static struct sorted *sorted_of(struct lane *lane)
{
    return CONTAINER_OF(lane, struct sorted, lane);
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

static void spend(struct merged_piece *piece, struct parcel *parcel)
{
    if (parcel) {
        parcel->next = piece->spent;
        piece->spent = parcel;
    }
}

static bool refill(struct sorted *sorted, struct merged_piece *piece, struct error *err)
{
    size_t file = merge_hungry(sorted->merge);
    struct parcel *parcel, *before = sorted->current[file].parcel;
    if (!supply_take(sorted->supply, file, &parcel, err)) {
        spend(piece, parcel);
        return false;
    }
    piece->piece.source_bytes += parcel ? parcel->source_bytes : 0;
    if (parcel && !parcel->rows) {
        spend(piece, parcel);
        piece->spent_empty++;
        return true;
    }
    spend(piece, before);
    sorted->current[file] = (struct current){parcel, parcel ? parcel_starts(parcel) : NULL};
    if (!parcel) {
        merge_end_slot(sorted->merge);
        return true;
    }
    struct keys keys = parcel_keys(parcel);
    if (!merge_feed(sorted->merge, &keys))
        return refuse_unsorted(sorted, file, parcel->first_row, !before, err);
    return !parcel->unsorted_row || refuse_unsorted(sorted, file, parcel->unsorted_row, false, err);
}

/* Returns whether the piece has room for more. */
static bool add_picks(struct sorted *sorted, struct merged_piece *piece)
{
    size_t limit = sorted->table->request->block_size, size = piece->place.size, next = sorted->next_pick;
    struct span *spans = (void *)buffer_reserve(&piece->spans, PICKS * sizeof *spans), *span = spans;
    for (; next < sorted->pick_count; next++) {
        struct pick pick = sorted->picks[next];
        struct current current = sorted->current[pick.slot];
        size_t start = current.starts[pick.first], bytes = current.starts[pick.first + pick.count] - start;
        if (size && size + bytes > limit)
            break;
        *span++ = (struct span){(const char *)current.parcel + start, bytes};
        size += bytes;
        piece->rows += pick.count;
    }
    piece->spans.size += (size_t)(span - spans) * sizeof *spans;
    piece->place.size = size;
    sorted->next_pick = next;
    return next == sorted->pick_count;
}

static void free_piece(struct lane *lane, struct piece *piece)
{
    struct merged_piece *merged = (struct merged_piece *)piece;
    supply_give_back(sorted_of(lane)->supply, merged->spent);
    buffer_free(&merged->spans);
    free(merged);
}

/* Earlier pieces may still be using what a failed one has spent, so that waits for the feed's end. */
static enum step abandon(struct sorted *sorted, struct merged_piece *piece)
{
    sorted->abandoned = piece;
    return STEP_FAILED;
}

static enum step take(struct lane *lane, struct piece **piece, struct wait *wait, struct error *err)
{
    struct sorted *sorted = sorted_of(lane);
    (void)wait;
    if (merge_is_done(sorted->merge))
        return STEP_END;
    struct merged_piece *merged = NEW(struct merged_piece);
    merged->place = (struct run){sorted->bytes, sorted->rows + 1, 0};
    /* Where `where` leaves nothing, the piece still ends, so that other workers get a turn. */
    while (add_picks(sorted, merged) && !merge_is_done(sorted->merge) &&
           merged->spent_empty < sorted->feed.threads) {
        if (merge_hungry(sorted->merge) != NO_SLOT && !refill(sorted, merged, err))
            return abandon(sorted, merged);
        sorted->pick_count = merge_pick(sorted->merge, sorted->picks, PICKS);
        sorted->next_pick = 0;
    }
    sorted->rows += merged->rows;
    sorted->bytes += merged->place.size;
    *piece = &merged->piece;
    return STEP_DONE;
}

/* Rows come from many parcels in turn, too many for the processor to see what is next. */
static void gather(const struct span *spans, size_t count, char *out)
{
    enum { AHEAD = 24, SHORT_RUN = 512 };
    for (size_t i = 0; i < count; out += spans[i++].size) {
        if (i + AHEAD < count) {
            __builtin_prefetch(spans[i + AHEAD].data + spans[i + AHEAD].size / 2);
            __builtin_prefetch(spans[i + AHEAD].data + spans[i + AHEAD].size);
        }
        if (spans[i].size > SHORT_RUN) {
            memcpy(out, spans[i].data, spans[i].size);
            continue;
        }
        for (size_t at = 0; at < spans[i].size; at += PADDING)
            memcpy(out + at, spans[i].data + at, PADDING);
    }
}

static bool finish(struct lane *lane, struct piece *piece, struct error *err)
{
    struct sorted *sorted = sorted_of(lane);
    struct merged_piece *merged = (struct merged_piece *)piece;
    const struct feed_request *request = sorted->table->request;
    if (merged->rows) {
        struct buffer text = {0};
        gather((void *)merged->spans.data, merged->spans.size / sizeof(struct span),
               buffer_reserve(&text, merged->place.size + PADDING));
        text.size = merged->place.size;
        piece->block = block_new(request->forced_files ? request->forced_files : request->url.path,
                                 merged->place.offset, merged->place.line);
        piece->block->rows = merged->rows;
        block_adopt(piece->block, &text);
    }
    return supply_work(sorted->supply, err);
}

static void rest(struct lane *lane)
{
    open_files_rest(sorted_of(lane)->table->open_files);
}

static struct lane *open_lane(struct feed *feed, size_t index, struct error *err)
{
    (void)index;
    (void)err;
    return &((struct sorted *)feed)->lane;
}

static void close_feed(struct feed *feed)
{
    struct sorted *sorted = (struct sorted *)feed;
    if (sorted->abandoned)
        free_piece(&sorted->lane, &sorted->abandoned->piece);
    for (size_t i = 0; i < sorted->order.count; i++)
        free(sorted->current[i].parcel);
    free(sorted->current);
    merge_free(sorted->merge);
    supply_free(sorted->supply);
    order_free(&sorted->order);
    table_close(sorted->table);
    free(sorted);
}

struct feed *sorted_feed_open(struct table *table, struct error *err)
{
    enum { REMOTE_THREADS = 8 };
    static const struct stage STAGES[] = {{finish, false}};
    static const struct lane_ops LANE_OPS = {take, STAGES, COUNT_OF(STAGES), free_piece, rest, rest};
    static const struct feed_ops OPS = {open_lane, close_feed};
    struct order order = {0};
    if (table->entry_count > MERGE_FILES_LIMIT)
        refuse(err, STATUS_BAD_REQUEST,
               "bad option: sorted: %zu files are too many to merge; the limit is %d", table->entry_count,
               MERGE_FILES_LIMIT);
    if (table->entry_count > MERGE_FILES_LIMIT || !order_plan(&order, table, err)) {
        order_free(&order);
        table_close(table);
        return NULL;
    }
    struct sorted *sorted = NEW(struct sorted);
    struct keys bounds = key_builder_view(&order.bounds);
    *sorted = (struct sorted){.feed = table_feed(table, &OPS),
                              .lane.ops = &LANE_OPS,
                              .table = table,
                              .order = order,
                              .merge = merge_new(&bounds),
                              .current = xcalloc(order.count, sizeof *sorted->current)};
    sorted->feed.lane_count = 1;
    sorted->feed.threads =
        MAX(usable_cores(), MIN(table->request->store->parallel_reads, (size_t)REMOTE_THREADS));
    sorted->supply = supply_new(table, &sorted->order, sorted->feed.threads);
    return &sorted->feed;
}
