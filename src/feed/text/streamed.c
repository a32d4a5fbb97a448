/* Text that comes through memory: small, packed or remote files, pipes and transforms. */
#include "feed/text/split.h"

#include "base/memory.h"
#include "base/replay.h"
#include "codec/recode.h"
#include "feed/text/source.h"

/* Room before a chunk for the row that the last one left unfinished, so that few need moving. */
#define HEADROOM (4 * KIB)

/* A leftover of more than this is charged, and in such steps. */
#define CHARGE_STEP MIB

struct streamed_split {
    struct text_split text;
    /* take's. */
    struct text_source source;
    uint64_t source_bytes; /* taken so far */
    bool has_begun;
    /* cut's. */
    struct buffer leftover;
    struct charge charge;     /* for a long one */
    uint64_t leftover_origin; /* with a recoder: the leftover's offset before conversion */
};

struct streamed_chunk {
    struct text_chunk text;
    struct buffer bytes;
    size_t start;        /* where the text begins in them */
    uint64_t origin_end; /* the offset of the chunk's end, before any conversion */
    bool is_unread;      /* a range, which the next stage reads on any core */
};

static uint64_t consumed_at_source(const struct stream *stream)
{
    while (stream->inner)
        stream = stream->inner;
    return stream->consumed;
}

static size_t next_size(struct streamed_split *split)
{
    size_t size = text_split_chunk_size(&split->text, text_split_block_size(&split->text));
    if (split->source.is_plain || split->source.has_ranges) /* with room to find the end in the same chunk */
        return MIN(size, split->text.file->size - split->source_bytes + STREAM_MIN_ROOM);
    return size;
}

/* Reads until the room is full or the source has no more for now, so slow rows are not held back. */
static enum step fill(struct streamed_split *split, struct streamed_chunk *chunk, struct wait *wait,
                      struct error *err)
{
    struct stream *stream = split->source.stream;
    struct buffer *bytes = &chunk->bytes;
    struct room room = {bytes->data + bytes->size, bytes->capacity - bytes->size};
    enum step step = STEP_DONE;
    while (step == STEP_DONE && room.size >= STREAM_MIN_ROOM)
        step = stream->ops->read(stream, &room, wait, err);
    bytes->size = bytes->capacity - room.size;
    if (bytes->size < bytes->capacity / 2) /* the pipeline bounds memory by the size of the rows */
        bytes->data = xrealloc(bytes->data, bytes->capacity = bytes->size + 1);
    chunk->origin_end = stream->consumed;
    /* A replay goes over the same bytes again. */
    chunk->text.chunk.source_bytes =
        MAX(consumed_at_source(stream), split->source_bytes) - split->source_bytes;
    return step == STEP_WAIT && bytes->size > chunk->start ? STEP_DONE : step;
}

static bool read_range(const struct streamed_split *split, struct streamed_chunk *chunk, struct error *err)
{
    chunk->is_unread = false;
    return source_read_range(&split->source, chunk->origin_end - (chunk->bytes.size - chunk->start),
                             &chunk->bytes, chunk->start, err);
}

/* The first is read at once: if the file is no text at all, that is the error to give. */
static enum step choose_range(struct streamed_split *split, struct streamed_chunk *chunk, struct error *err)
{
    size_t size = MIN(chunk->bytes.capacity - chunk->start, split->text.file->size - split->source_bytes);
    chunk->bytes.size += size;
    chunk->origin_end = split->source_bytes + size;
    chunk->text.chunk.source_bytes = size;
    chunk->is_unread = true;
    if (!split->has_begun && !read_range(split, chunk, err))
        return STEP_FAILED;
    return chunk->origin_end < split->text.file->size ? STEP_DONE : STEP_END;
}

static enum step take(struct split *base, struct chunk **taken, struct wait *wait, struct error *err)
{
    struct streamed_split *split = (struct streamed_split *)base;
    if (split->text.taken_all)
        return STEP_END;
    size_t size = next_size(split), headroom = split->has_begun ? HEADROOM : 0;
    struct streamed_chunk *chunk = NEW(struct streamed_chunk);
    chunk->bytes = (struct buffer){xmalloc(headroom + size), headroom, headroom + size};
    chunk->start = headroom;
    enum step step =
        split->source.has_ranges ? choose_range(split, chunk, err) : fill(split, chunk, wait, err);
    if (step == STEP_FAILED || step == STEP_WAIT) {
        buffer_free(&chunk->bytes);
        free(chunk);
        return step;
    }
    split->has_begun = true;
    chunk->text.is_last = split->text.taken_all = step == STEP_END;
    split->source_bytes += chunk->text.chunk.source_bytes;
    *taken = &chunk->text.chunk;
    return STEP_DONE;
}

static struct span text_of(const struct streamed_chunk *chunk)
{
    return (struct span){chunk->bytes.data + chunk->start, chunk->bytes.size - chunk->start};
}

static bool guess(struct split *base, struct chunk *taken, struct error *err)
{
    struct streamed_split *split = (struct streamed_split *)base;
    struct streamed_chunk *chunk = (struct streamed_chunk *)taken;
    if (chunk->is_unread && !read_range(split, chunk, err))
        return false;
    cutter_guess(&split->text.cutter, text_of(chunk), &chunk->text.guess);
    return true;
}

static void swap(struct buffer *a, struct buffer *b)
{
    struct buffer kept = *a;
    *a = *b;
    *b = kept;
}

static void prepend_leftover(struct buffer *leftover, struct streamed_chunk *chunk)
{
    if (leftover->size > HEADROOM) {
        buffer_append(leftover, text_of(chunk).data, text_of(chunk).size);
        swap(leftover, &chunk->bytes);
        chunk->start = 0;
    } else if (leftover->size) {
        chunk->start -= leftover->size;
        memcpy(chunk->bytes.data + chunk->start, leftover->data, leftover->size);
    }
    leftover->size = 0;
}

/* A row that outgrows many chunks keeps one buffer, rather than being copied for each. */
static void keep_leftover(struct buffer *leftover, struct streamed_chunk *chunk, size_t consumed)
{
    if (chunk->start + consumed == 0)
        swap(leftover, &chunk->bytes);
    else
        buffer_append(leftover, text_of(chunk).data + consumed, text_of(chunk).size - consumed);
}

/* Offsets point into the user's file, so converted text is measured back from the chunk's end. */
static void restore_offset(struct streamed_split *split, struct streamed_chunk *chunk, struct span text)
{
    struct cut *cut = &chunk->text.cut;
    const char *end = text.data + text.size;
    if (cut->rows.size && (cut->rows.data > text.data || !split->leftover_origin))
        split->leftover_origin =
            chunk->origin_end -
            recode_original_size(split->source.recoder,
                                 (struct span){cut->rows.data, (size_t)(end - cut->rows.data)});
    cut->offset = split->leftover_origin;
    if (cut->consumed)
        split->leftover_origin =
            chunk->origin_end -
            recode_original_size(split->source.recoder,
                                 (struct span){text.data + cut->consumed, text.size - cut->consumed});
}

static bool charge_leftover(struct streamed_split *split, size_t size, struct error *err)
{
    return split->leftover.size <= CHARGE_STEP || size <= split->charge.size ||
           charge_need(&split->charge, size + CHARGE_STEP, split->text.cutter.file.location, err);
}

static bool cut(struct split *base, struct chunk *taken, struct error *err)
{
    struct streamed_split *split = (struct streamed_split *)base;
    struct streamed_chunk *chunk = (struct streamed_chunk *)taken;
    size_t chunk_at = split->leftover.size;
    if (!charge_leftover(split, chunk_at + text_of(chunk).size, err))
        return false;
    prepend_leftover(&split->leftover, chunk);
    if (!text_split_cut(&split->text, &chunk->text, text_of(chunk), chunk_at, err))
        return false;
    if (split->source.recoder)
        restore_offset(split, chunk, text_of(chunk));
    keep_leftover(&split->leftover, chunk, chunk->text.cut.consumed);
    if (split->charge.size && chunk->text.cut.consumed) { /* the long row has gone with the chunk */
        charge_set(&chunk->text.charge, chunk->bytes.size);
        charge_set(&split->charge, split->leftover.size > CHARGE_STEP ? split->leftover.size : 0);
    }
    return true;
}

static bool shape(struct split *split, struct chunk *taken, struct error *err)
{
    struct streamed_chunk *chunk = (struct streamed_chunk *)taken;
    if (!text_split_shape((struct text_split *)split, &chunk->text, err))
        return false;
    for (struct block *block = taken->block; block; block = block->next) {
        if (block->data || !block->place.size)
            continue;
        block->data = chunk->text.cut.rows.data + (block->place.offset - chunk->text.cut.offset);
        if (block->next) {
            block->data = block->storage = memcpy(xmalloc(block->place.size), block->data, block->place.size);
        } else {
            block->storage = chunk->bytes.data;
            chunk->bytes = (struct buffer){0};
        }
    }
    buffer_free(&chunk->bytes);
    return true;
}

static void free_chunk(struct split *split, struct chunk *chunk)
{
    (void)split;
    buffer_free(&((struct streamed_chunk *)chunk)->bytes);
    text_chunk_free((struct text_chunk *)chunk);
}

static void shed(struct split *base)
{
    struct streamed_split *split = (struct streamed_split *)base;
    stream_shed(split->source.stream);
}

static void close_split(struct split *base)
{
    struct streamed_split *split = (struct streamed_split *)base;
    stream_close(split->source.stream);
    buffer_free(&split->leftover);
    charge_set(&split->charge, 0);
    text_split_close(base);
}

struct split *streamed_split(struct text_feed *feed, size_t index, struct store_file *file,
                             struct stream *live)
{
    static const struct stage STAGES[] = {{guess, false}, {cut, true}, {shape, false}};
    static const struct split_ops OPS = {take,       STAGES,          COUNT_OF(STAGES),
                                         free_chunk, text_split_rest, close_split};
    struct streamed_split *split = NEW(struct streamed_split);
    text_split_start(&split->text, &OPS, feed, index, file);
    source_open(&split->source, feed->agreement.request, feed->files[index]->entry, file, live);
    split->text.split.shed = shed;
    return &split->text.split;
}
