/* Converts text to UTF-8, and recognises files that are not plain text by their first bytes. */
#pragma once

#include "base/buffer.h"
#include "base/dialect.h"
#include "base/stream.h"

#define UTF8_MARK "\xef\xbb\xbf"

/* It may have the name that the database gives it, with that meaning, or any other of iconv's. */
bool encoding_check(const char *name, struct error *err);

/* The encoding has passed that check. Both strings outlive the stream. */
struct stream *recode_stream(const char *encoding, struct stream *text, const char *location,
                             bool may_be_cut);

/* Whether each byte is a character, so that any range of the text can be converted by itself. */
bool recode_takes_ranges(const struct stream *stream);

/* Instead of reading the stream. Converts the bytes from `start` on, which lie at `offset` in the file. Those
 * before `start` are not kept. Threads may call it at once. */
bool recode_range(const struct stream *stream, uint64_t offset, struct buffer *bytes, size_t start,
                  struct error *err);

/* How many bytes this UTF-8 took in the original. May run beside a read, but not beside itself. */
uint64_t recode_original_size(struct stream *stream, struct span converted);

/* Looks at the start of a file that is to be read in this encoding (NULL: as it is).
 * STEP_WAIT: too few bytes to tell. STEP_FAILED: it is packed, or in another encoding. */
enum step signature_check(struct span start, const char *encoding, const char *location, struct error *err);
