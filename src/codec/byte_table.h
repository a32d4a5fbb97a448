/* What iconv makes of each byte of an encoding that has one byte a character. It is asked once, since a call
 * for every accent would take most of a load's time. A table is constant once it is filled. */
#pragma once

#include "base/dialect.h"
#include "base/stream.h"

#include <iconv.h>

enum { BYTE_TABLE_GROWTH = 3 }; /* the most bytes of UTF-8 that one becomes */

struct short_character {
    char bytes[BYTE_TABLE_GROWTH];
    uint8_t size;
};

/* Converts a few bytes by themselves, and leaves `forward` in its first state. The character stays empty
 * unless they gave a short text, and all of it at once. Returns 0 or errno; EILSEQ only if they gave nothing.
 */
int short_character_ask(iconv_t forward, char *bytes, size_t size, struct short_character *character);

struct byte_table {
    uint8_t planes[BYTE_TABLE_GROWTH][256]; /* the first, second and third byte of each one's UTF-8; or 0 */
    struct short_character each[256];       /* empty if it is no character */
};

/* False if some byte does not stand by itself. `forward` converts to UTF-8, and is left in its first state.
 */
bool byte_table_fill(struct byte_table *table, iconv_t forward);

/* As iconv, and moves both past what it used. Returns 0, E2BIG or EILSEQ. All of the room may be written. */
typedef int byte_table_function(const struct byte_table *table, struct span *in, struct room *out);
byte_table_function byte_table_convert, byte_table_convert_baseline;
