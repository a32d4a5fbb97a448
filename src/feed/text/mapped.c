/* The fast path: a plain file is scanned where it lies in the page cache, and never copied. */
#include "feed/text/lane.h"

#include "base/mapping.h"
#include "base/memory.h"
#include "feed/text/rewrite.h"

#include <inttypes.h>

#define RANGE_SIZE (2 * MIB)
/* A piece's mapping reaches this far back, for the row that the last piece left unfinished. */
#define REACH_BACK (64 * KIB)

struct mapped_lane {
    struct text_lane text;
    uint64_t next_offset;
};

struct mapped_piece {
    struct text_piece text;
    uint64_t from, to;
    struct mapping mapping;
};

/* Rewritten rows wait in memory, so their blocks are smaller. Ranges shrink toward the end of a
 * file, so that segments finish together. */
static size_t full_size(struct mapped_lane *lane)
{
    const struct feed_request *request = lane->text.feed->agreement.request;
    uint64_t share = (lane->text.file->size - lane->next_offset) / request->segment_count;
    if (!atomic_load(&lane->text.cutter.knows_dialect) || rewrite_is_needed(&lane->text.cutter))
        return request->block_size;
    return MAX(MIN(share, RANGE_SIZE), request->block_size);
}

static enum step take(struct lane *base, struct piece **taken, struct wait *wait, struct error *err)
{
    struct mapped_lane *lane = (struct mapped_lane *)base;
    (void)wait;
    (void)err;
    if (text_lane_is_spent(&lane->text))
        return STEP_END;
    size_t size = text_lane_piece_size(&lane->text, full_size(lane));
    struct mapped_piece *piece = NEW(struct mapped_piece);
    piece->from = lane->next_offset;
    /* Aligned pieces let the kernel map its large pages whole. */
    piece->to = lane->next_offset = MIN((piece->from + size) / size * size, lane->text.file->size);
    piece->text.is_last = lane->text.taken_all = piece->to == lane->text.file->size;
    piece->text.piece.source_bytes = piece->to - piece->from;
    *taken = &piece->text.piece;
    return STEP_DONE;
}

static bool map_from(struct store_file *file, struct mapped_piece *piece, uint64_t from, struct error *err)
{
    int fd = file->ops->descriptor(file, err);
    mapping_close(&piece->mapping);
    return fd >= 0 && (mapping_open(&piece->mapping, fd, from, piece->to) ||
                       failure(err, "cannot map file %s: %m", file->location));
}

/* What was seen of a file that changed means nothing, so that error comes before any other. */
static bool leave(struct store_file *file, struct mapped_piece *piece, bool ok, struct error *err)
{
    if (mapping_leave(&piece->mapping))
        return ok || (file->ops->verify(file, err) && ok);
    return file->ops->verify(file, err) &&
           failure(err, "cannot read file %s near byte %" PRIu64 ": input/output error", file->location,
                   piece->from);
}

static bool guess(struct lane *base, struct piece *taken, struct error *err)
{
    struct text_lane *lane = (struct text_lane *)base;
    struct mapped_piece *piece = (struct mapped_piece *)taken;
    if (!map_from(lane->file, piece, piece->from - MIN(piece->from, REACH_BACK), err))
        return false;
    mapping_enter(&piece->mapping);
    mapping_load(&piece->mapping, piece->from);
    cutter_guess(&lane->cutter,
                 (struct span){mapping_at(&piece->mapping, piece->from), piece->to - piece->from},
                 &piece->text.guess);
    return leave(lane->file, piece, true, err);
}

static bool cut(struct lane *base, struct piece *taken, struct error *err)
{
    struct text_lane *lane = (struct text_lane *)base;
    struct mapped_piece *piece = (struct mapped_piece *)taken;
    uint64_t start = lane->cutter.offset;
    if (start < piece->mapping.offset && !map_from(lane->file, piece, start, err))
        return false;
    mapping_enter(&piece->mapping);
    struct span text = {mapping_at(&piece->mapping, start), piece->to - start};
    return leave(lane->file, piece, text_lane_cut(lane, &piece->text, text, piece->from - start, err), err);
}

static bool shape(struct lane *base, struct piece *taken, struct error *err)
{
    struct text_lane *lane = (struct text_lane *)base;
    struct mapped_piece *piece = (struct mapped_piece *)taken;
    mapping_enter(&piece->mapping);
    bool ok = leave(lane->file, piece, text_lane_shape(lane, &piece->text, err), err);
    mapping_close(&piece->mapping);
    if (taken->block && !taken->block->data)
        taken->block->file = store_file_retain(lane->file);
    return ok && lane->file->ops->verify(lane->file, err);
}

static void free_piece(struct lane *lane, struct piece *piece)
{
    (void)lane;
    mapping_close(&((struct mapped_piece *)piece)->mapping);
    free(piece);
}

static void close_lane(struct lane *base)
{
    struct text_lane *lane = (struct text_lane *)base;
    cutter_free(&lane->cutter);
    store_file_release(lane->file);
    free(lane);
}

struct lane *mapped_lane(struct text_feed *feed, size_t index, struct store_file *file)
{
    static const struct stage STAGES[] = {{guess, false}, {cut, true}, {shape, false}};
    static const struct lane_ops OPS = {take,       STAGES,         COUNT_OF(STAGES),
                                        free_piece, text_lane_rest, close_lane};
    struct mapped_lane *lane = NEW(struct mapped_lane);
    text_lane_start(&lane->text, &OPS, feed, index, file);
    file->ops->expect(file, &(struct byte_range){0, file->size}, 1, 1);
    return &lane->text.lane;
}
