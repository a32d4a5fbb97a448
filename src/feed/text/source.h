/* The stream of one file's text: unpacked, and in UTF-8 if encoding= is given. It does not move while its
 * stream is open. */
#pragma once

#include "base/buffer.h"
#include "base/stream.h"
#include "table/request.h"

struct text_source {
    struct stream *stream;  /* for its owner to close */
    struct stream *recoder; /* the same, if it converts the encoding */
    bool is_plain;          /* it gives just the bytes of a file */
    bool has_ranges;        /* source_read_range may be used instead of the stream */
    const struct store_entry *entry;
    struct store_file *file;
};

/* From a file, which outlives the stream, or else from a pipe or a transform, whose stream it takes. */
void source_open(struct text_source *source, const struct scan_request *request,
                 const struct store_entry *entry, struct store_file *file, struct stream *live);

/* Fills the bytes from `start` on with the file's from `offset` on, and converts them, which may change their
 * size. Threads may call it at once. */
bool source_read_range(const struct text_source *source, uint64_t offset, struct buffer *bytes, size_t start,
                       struct error *err);
