/* The codecs of pages. No state. An error gives the cause alone. */
#pragma once

#include "base/buffer.h"
#include "base/dialect.h"

#include <stdint.h>

/* With the format's own numbers. */
enum page_codec { UNCOMPRESSED, SNAPPY, GZIP, LZO, BROTLI, LZ4_LEGACY, ZSTD, LZ4_RAW };

/* Appends exactly `size` bytes, with padding behind them. Memory is taken only as far as the packed
 * bytes bear out that size. */
bool page_unpack(int32_t codec, struct span packed, size_t size, struct buffer *out, struct error *err);

/* Snappy's own encoder packs each SNAPPY_PART bytes by themselves, into SNAPPY_PART_LIMIT or fewer. */
enum { SNAPPY_PART = 65536, SNAPPY_PART_LIMIT = SNAPPY_PART + SNAPPY_PART / 6 + 32, SNAPPY_HEAD_ROOM = 3 };

/* Appends the next `size` bytes of a Snappy stream, and returns how many packed bytes they took;
 * 0 if they do not stand by themselves. It overwrites the SNAPPY_HEAD_ROOM bytes before `packed`,
 * which is padded. */
size_t snappy_unpack_part(char *packed, size_t available, size_t size, struct buffer *out);

uint32_t page_checksum(struct span bytes);
