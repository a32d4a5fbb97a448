#include "feed/text/source.h"

#include "base/replay.h"
#include "codec/codec.h"
#include "codec/recode.h"
#include "store/streams.h"

static struct stream *unpacked(const struct text_source *source, struct stream *stream)
{
    const struct codec *codec = codec_for(source->entry->name);
    return codec
               ? unpack_stream(codec, stream, source->entry->location, source->file && source->file->may_grow)
               : stream;
}

static struct stream *from_start(void *context, struct error *err)
{
    const struct text_source *source = context;
    (void)err;
    return unpacked(source, file_stream(store_file_retain(source->file)));
}

void source_open(struct text_source *source, const struct scan_request *request,
                 const struct store_entry *entry, struct store_file *file, struct stream *live)
{
    const char *encoding = request->url.options.encoding;
    bool is_packed = codec_for(entry->name);
    *source = (struct text_source){.is_plain = file && !is_packed && !encoding, .entry = entry, .file = file};
    if (!file)
        source->stream = request->transform ? live : unpacked(source, live);
    else
        source->stream = from_start(source, NULL);
    /* The first reading has begun already, so that a slow store fetches ahead. */
    if (file && is_packed) {
        struct stream *replay = replay_stream(from_start, source);
        replay->inner = source->stream;
        source->stream = replay;
    }
    if (encoding)
        source->stream = source->recoder =
            recode_stream(encoding, source->stream, entry->location, file && file->may_grow);
    source->has_ranges =
        file && file->ops->descriptor && !is_packed && (!encoding || recode_takes_ranges(source->recoder));
}

bool source_read_range(const struct text_source *source, uint64_t offset, struct buffer *bytes, size_t start,
                       struct error *err)
{
    struct store_file *file = source->file;
    return file->ops->read(file, offset, bytes->data + start, bytes->size - start, err) &&
           file->ops->verify(file, err) &&
           (!source->recoder || recode_range(source->recoder, offset, bytes, start, err));
}
