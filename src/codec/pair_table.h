/* What iconv makes of each character of two bytes, in an encoding such as GBK or Shift JIS that keeps ASCII
 * as it is. Tables are constant, and last as long as the process. Any thread may call these. */
#pragma once

#include "base/dialect.h"
#include "base/stream.h"

#include <iconv.h>

/* `forward` converts the encoding of this name to UTF-8, and is left in its first state. NULL if it has no
 * such characters, or if the process has met too many encodings. */
const struct pair_table *pair_table_of(const char *name, iconv_t forward);

/* Whether the text starts with one of the table's characters. */
bool pair_table_has(const struct pair_table *table, struct span text);

/* Converts those and ASCII, and moves both past what it used. It stops at any other character, and a little
 * short of either end. All of the room may be written. */
void pair_table_convert(const struct pair_table *table, struct span *in, struct room *out);
