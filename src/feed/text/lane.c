#include "feed/text/lane.h"

#include "base/memory.h"
#include "feed/text/rewrite.h"

#define FIRST_PIECE_SIZE (64 * KIB)

void text_lane_start(struct text_lane *lane, const struct lane_ops *ops, struct text_feed *feed, size_t index,
                     struct store_file *file)
{
    lane->lane.ops = ops;
    lane->feed = feed;
    lane->name = feed->files[index].name;
    lane->file = file;
    lane->is_last_file = index + 1 == feed->feed.lane_count;
    cutter_start(&lane->cutter, &feed->agreement, feed->files[index].location);
    lane->cutter.is_growing = file && file->may_grow;
    lane->cutter.header_only = index == 0 && feed->first_is_header_only;
}

void text_lane_rest(struct lane *lane)
{
    struct store_file *file = ((struct text_lane *)lane)->file;
    if (file)
        file->ops->rest(file);
}

bool text_lane_is_spent(struct text_lane *lane)
{
    return lane->taken_all || (lane->cutter.header_only && atomic_load(&lane->has_header));
}

size_t text_lane_piece_size(struct text_lane *lane, size_t full_size)
{
    size_t round =
        atomic_fetch_add(&lane->feed->pieces_taken, 1) / lane->feed->agreement.request->segment_count;
    return MIN(FIRST_PIECE_SIZE << MIN(round, (size_t)8), full_size);
}

bool text_lane_cut(struct text_lane *lane, struct text_piece *piece, struct span text, size_t piece_at,
                   struct error *err)
{
    struct window window = {text, piece_at, &piece->guess, piece->is_last};
    if (!cutter_cut(&lane->cutter, &window, &piece->cut, err))
        return false;
    if (lane->cutter.header_only)
        piece->piece.source_bytes = 0;
    if (lane->cutter.phase >= AT_FIRST_ROW)
        atomic_store(&lane->has_header, true);
    if (lane->cutter.phase >= IN_ROWS)
        atomic_store(&lane->feed->feed.lanes_at_once, lane->feed->lanes_once_settled);
    return true;
}

/* With no NEWLINE declared, each segment guesses it from its own first row. */
static bool would_mislead(const struct cutter *cutter, struct span rows)
{
    const struct feed_request *request = cutter->agreement->request;
    if (request->dialect.line_end != LINE_END_UNDECLARED || request->url.options.raw)
        return false;
    enum line_end guessed = rows_first(&cutter->dialect, rows.data, rows.size, true).line_end;
    return guessed != LINE_END_UNDECLARED && guessed != rewrite_line_end(cutter);
}

bool text_lane_shape(struct text_lane *lane, struct text_piece *piece, struct error *err)
{
    const struct cut *cut = &piece->cut;
    const struct cutter *cutter = &lane->cutter;
    if (!cut->rows.size)
        return true;
    struct block *block = piece->piece.block = block_new(lane->name, cut->offset, cut->line);
    bool adds_end =
        cut->lacks_line_end && !lane->is_last_file && !cutter->agreement->request->url.options.raw;
    block->place.size = cut->rows.size;
    block->rows = cut->row_count;
    block->goes_last = cut->lacks_line_end && lane->is_last_file;
    if ((adds_end || rewrite_is_needed(cutter)) && !rewrite_rows(cutter, cut->rows, adds_end, block, err))
        return false;
    block->not_first =
        would_mislead(cutter, block->data ? (struct span){block->data, block->place.size} : cut->rows);
    return true;
}
