#include "codec/codecs.h"

#include "base/memory.h"

#include <lzma.h>

#define MEMORY_LIMIT (256 * MIB) /* xz -9 needs 65 */

static void restart(void *state)
{
    allocated(lzma_stream_decoder(state, MEMORY_LIMIT, 0) == LZMA_OK ? state : NULL);
}

static void *open_xz(void)
{
    lzma_stream *stream = NEW(lzma_stream);
    restart(stream);
    return stream;
}

static enum unpacked unpack(void *state, struct span *in, struct room *out, const char **why)
{
    lzma_stream *stream = state;
    stream->next_in = (const uint8_t *)in->data;
    stream->avail_in = in->size;
    stream->next_out = (uint8_t *)out->data;
    stream->avail_out = out->size;
    lzma_ret result = lzma_code(stream, LZMA_RUN);
    advance_to(in, stream->avail_in, out, stream->avail_out);
    *why = result == LZMA_FORMAT_ERROR ? "bad header" : "bad data";
    if (result == LZMA_MEMLIMIT_ERROR)
        return UNPACKED_OVER_LIMIT;
    if (result == LZMA_STREAM_END)
        return UNPACKED_ALL;
    return result == LZMA_OK || result == LZMA_BUF_ERROR ? UNPACKED_SOME : UNPACKED_DAMAGE;
}

static void close_xz(void *state)
{
    lzma_end(state);
    free(state);
}

/* Preset 1's dictionary already holds all that one call is given. */
static void pack(struct span data, struct buffer *out)
{
    buffer_reserve(out, lzma_stream_buffer_bound(data.size));
    require_packed(lzma_easy_buffer_encode(1, LZMA_CHECK_CRC64, NULL, (const uint8_t *)data.data, data.size,
                                           (uint8_t *)out->data, &out->size, out->capacity) == LZMA_OK);
}

const struct codec CODEC_XZ = {"xz", ".xz", open_xz, restart, unpack, close_xz, pack};
