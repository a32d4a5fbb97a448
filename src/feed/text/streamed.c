/* Text that comes through memory: small, packed or remote files, pipes and transforms. */
#include "feed/text/lane.h"

#include "base/memory.h"
#include "codec/recode.h"

/* Room before a piece for the row that the last one left unfinished, so that few need moving. */
#define HEADROOM (4 * KIB)

struct streamed_lane {
    struct text_lane text;
    /* take's. */
    struct stream *stream;
    uint64_t source_bytes;
    struct stream *recoder; /* the same stream, if it converts the encoding */
    /* cut's. */
    struct buffer leftover;
    uint64_t leftover_origin; /* with a recoder: the leftover's offset before conversion */
};

struct streamed_piece {
    struct text_piece text;
    struct buffer bytes;
    size_t start;        /* where the text begins in them */
    uint64_t origin_end; /* with a recoder: the offset of the piece's end before conversion */
};

static uint64_t consumed_at_source(const struct stream *stream)
{
    while (stream->inner)
        stream = stream->inner;
    return stream->consumed;
}

static size_t next_size(struct streamed_lane *lane)
{
    size_t size = text_lane_piece_size(&lane->text, lane->text.feed->agreement.request->block_size);
    if (lane->text.file && !lane->stream->inner) /* with room to find the end in the same piece */
        return MIN(size, lane->text.file->size - lane->stream->consumed + STREAM_MIN_ROOM);
    return size;
}

/* Reads until the piece is full or the source has no more for now, so slow rows are not held back. */
static enum step take(struct lane *base, struct piece **taken, struct wait *wait, struct error *err)
{
    struct streamed_lane *lane = (struct streamed_lane *)base;
    if (text_lane_is_spent(&lane->text))
        return STEP_END;
    struct buffer bytes = {0};
    size_t size = next_size(lane);
    struct room room = {buffer_reserve(&bytes, HEADROOM + size) + HEADROOM, size};
    enum step step = STEP_DONE;
    while (step == STEP_DONE && room.size >= STREAM_MIN_ROOM)
        step = lane->stream->ops->read(lane->stream, &room, wait, err);
    if (step == STEP_FAILED || (step == STEP_WAIT && room.size == size)) {
        buffer_free(&bytes);
        return step;
    }
    struct streamed_piece *piece = NEW(struct streamed_piece);
    bytes.size = HEADROOM + size - room.size;
    if (bytes.size < bytes.capacity / 2) /* the pump bounds memory by the size of the rows */
        bytes.data = xrealloc(bytes.data, bytes.capacity = bytes.size);
    *piece = (struct streamed_piece){.bytes = bytes, .start = HEADROOM, .origin_end = lane->stream->consumed};
    piece->text.is_last = lane->text.taken_all = step == STEP_END;
    piece->text.piece.source_bytes = consumed_at_source(lane->stream) - lane->source_bytes;
    lane->source_bytes += piece->text.piece.source_bytes;
    *taken = &piece->text.piece;
    return STEP_DONE;
}

static struct span text_of(const struct streamed_piece *piece)
{
    return (struct span){piece->bytes.data + piece->start, piece->bytes.size - piece->start};
}

static bool guess(struct lane *lane, struct piece *taken, struct error *err)
{
    struct streamed_piece *piece = (struct streamed_piece *)taken;
    (void)err;
    cutter_guess(&((struct text_lane *)lane)->cutter, text_of(piece), &piece->text.guess);
    return true;
}

static void swap(struct buffer *a, struct buffer *b)
{
    struct buffer kept = *a;
    *a = *b;
    *b = kept;
}

static void prepend_leftover(struct buffer *leftover, struct streamed_piece *piece)
{
    if (leftover->size > HEADROOM) {
        buffer_append(leftover, text_of(piece).data, text_of(piece).size);
        swap(leftover, &piece->bytes);
        piece->start = 0;
    } else if (leftover->size) {
        piece->start -= leftover->size;
        memcpy(piece->bytes.data + piece->start, leftover->data, leftover->size);
    }
    leftover->size = 0;
}

/* A row that outgrows many pieces keeps one buffer, rather than being copied for each. */
static void keep_leftover(struct buffer *leftover, struct streamed_piece *piece, size_t consumed)
{
    if (piece->start + consumed == 0)
        swap(leftover, &piece->bytes);
    else
        buffer_append(leftover, text_of(piece).data + consumed, text_of(piece).size - consumed);
}

/* Offsets point into the user's file, so converted text is measured back from the piece's end. */
static void restore_offset(struct streamed_lane *lane, struct streamed_piece *piece, struct span text)
{
    struct cut *cut = &piece->text.cut;
    const char *end = text.data + text.size;
    if (cut->rows.size && (cut->rows.data > text.data || !lane->leftover_origin))
        lane->leftover_origin =
            piece->origin_end -
            recode_original_size(lane->recoder,
                                 (struct span){cut->rows.data, (size_t)(end - cut->rows.data)});
    cut->offset = lane->leftover_origin;
    if (cut->consumed)
        lane->leftover_origin =
            piece->origin_end - recode_original_size(lane->recoder, (struct span){text.data + cut->consumed,
                                                                                  text.size - cut->consumed});
}

static bool cut(struct lane *base, struct piece *taken, struct error *err)
{
    struct streamed_lane *lane = (struct streamed_lane *)base;
    struct streamed_piece *piece = (struct streamed_piece *)taken;
    size_t piece_at = lane->leftover.size;
    prepend_leftover(&lane->leftover, piece);
    if (!text_lane_cut(&lane->text, &piece->text, text_of(piece), piece_at, err))
        return false;
    if (lane->recoder)
        restore_offset(lane, piece, text_of(piece));
    keep_leftover(&lane->leftover, piece, piece->text.cut.consumed);
    return true;
}

static bool shape(struct lane *lane, struct piece *taken, struct error *err)
{
    struct streamed_piece *piece = (struct streamed_piece *)taken;
    if (!text_lane_shape((struct text_lane *)lane, &piece->text, err))
        return false;
    if (taken->block && !taken->block->data) {
        taken->block->data = piece->text.cut.rows.data;
        taken->block->storage = piece->bytes.data;
        piece->bytes = (struct buffer){0};
    }
    buffer_free(&piece->bytes);
    return true;
}

static void free_piece(struct lane *lane, struct piece *piece)
{
    (void)lane;
    buffer_free(&((struct streamed_piece *)piece)->bytes);
    free(piece);
}

static void close_lane(struct lane *base)
{
    struct streamed_lane *lane = (struct streamed_lane *)base;
    cutter_free(&lane->text.cutter);
    stream_close(lane->stream);
    buffer_free(&lane->leftover);
    free(lane);
}

struct lane *streamed_lane(struct text_feed *feed, size_t index, struct stream *stream,
                           struct store_file *file)
{
    static const struct stage STAGES[] = {{guess, false}, {cut, true}, {shape, false}};
    static const struct lane_ops OPS = {take,       STAGES,         COUNT_OF(STAGES),
                                        free_piece, text_lane_rest, close_lane};
    struct streamed_lane *lane = NEW(struct streamed_lane);
    const char *encoding = feed->agreement.request->url.options.encoding;
    text_lane_start(&lane->text, &OPS, feed, index, file);
    if (encoding)
        stream = lane->recoder =
            recode_stream(encoding, stream, lane->text.cutter.location, lane->text.cutter.is_growing);
    lane->stream = stream;
    return &lane->text.lane;
}
