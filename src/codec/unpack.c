#include "codec/codecs.h"

#include "base/memory.h"

#include <inttypes.h>

struct unpacker {
    struct stream stream;
    const struct codec *codec;
    void *state;
    const char *location;
    bool may_be_cut;
    bool between_streams;
    bool starved; /* the codec can give nothing more without input */
    struct span left;
    char input[128 * KIB];
};

static enum step refill(struct unpacker *self, struct wait *wait, struct error *err)
{
    struct room room = {self->input, sizeof self->input};
    enum step step = self->stream.inner->ops->read(self->stream.inner, &room, wait, err);
    self->left = (struct span){self->input, sizeof self->input - room.size};
    if (step != STEP_END || self->between_streams || self->may_be_cut)
        return step;
    error_set(err, STATUS_FAILED,
              "file %s is cut short: its %s data stops at byte %" PRIu64 "; copy it again", self->location,
              self->codec->name, self->stream.consumed);
    return STEP_FAILED;
}

/* Tapes and xz pad streams with zeros. */
static void skip_padding(struct unpacker *self)
{
    for (; self->left.size && !*self->left.data; self->stream.consumed++)
        self->left = (struct span){self->left.data + 1, self->left.size - 1};
    if (self->left.size) {
        self->codec->restart(self->state);
        self->between_streams = false;
    }
}

static enum step read_unpacked(struct stream *stream, struct room *room, struct wait *wait, struct error *err)
{
    struct unpacker *self = (struct unpacker *)stream;
    if (!self->left.size && (self->starved || self->between_streams)) {
        enum step step = refill(self, wait, err);
        if (step != STEP_DONE)
            return step;
    }
    if (self->between_streams)
        skip_padding(self);
    if (self->between_streams)
        return STEP_DONE;
    const char *why = "";
    size_t input = self->left.size, space = room->size;
    enum unpacked result = self->codec->unpack(self->state, &self->left, room, &why);
    stream->consumed += input - self->left.size;
    self->between_streams = result == UNPACKED_ALL;
    self->starved = room->size == space;
    if (result == UNPACKED_SOME || result == UNPACKED_ALL)
        return STEP_DONE;
    if (result == UNPACKED_OVER_LIMIT)
        error_set(
            err, STATUS_FAILED,
            "file %s takes more memory to unpack than the limit allows; pack it again with %s's defaults",
            self->location, self->codec->name);
    else
        error_set(err, STATUS_FAILED,
                  "file %s is damaged or is not %s: %s near byte %" PRIu64 "; copy it again", self->location,
                  self->codec->name, why, stream->consumed);
    return STEP_FAILED;
}

static void close_unpacker(struct stream *stream)
{
    struct unpacker *self = (struct unpacker *)stream;
    self->codec->close(self->state);
    free(self);
}

struct stream *unpack_stream(const struct codec *codec, struct stream *packed, const char *location,
                             bool may_be_cut)
{
    static const struct stream_ops OPS = {read_unpacked, close_unpacker};
    struct unpacker *self = xmalloc(sizeof *self);
    memset(self, 0, offsetof(struct unpacker, input));
    self->stream = (struct stream){.ops = &OPS, .inner = packed};
    self->codec = codec;
    self->state = codec->open();
    self->location = location;
    self->may_be_cut = may_be_cut;
    self->starved = true;
    return &self->stream;
}
