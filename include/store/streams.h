/* The streams that start from a source of bytes. Each takes ownership of its source. */
#pragma once

#include "base/stream.h"
#include "store/child.h"
#include "store/store.h"

/* Fails at the end if the file has changed. */
struct stream *file_stream(struct store_file *file);

/* Opens a named pipe and takes its lock. It ends when a writer has come and gone.
 * The entry outlives the stream. */
struct stream *pipe_stream(struct store *store, const struct store_entry *entry, struct error *err);

/* What an input transform prints, given these files. It fails at the end if the child did.
 * An object of a remote store is copied to a temporary file first. */
struct stream *transform_stream(const struct transform *transform, struct store *store,
                                const struct store_entry *files, size_t count, struct error *err);
