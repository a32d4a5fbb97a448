/* Makes a block's rows anew, for the files that need it: other line ends, picked columns, or empty
 * rows left out. Reads only what is fixed in the cutter, so blocks can be rewritten in parallel. */
#pragma once

#include "feed/text/cutter.h"

/* The line end that this file's rows leave with. */
enum line_end rewrite_line_end(const struct cutter *cutter);

bool rewrite_is_needed(const struct cutter *cutter);

/* Fills the block, whose place is that of `rows`. With end_last_row, every row gets a line end. */
bool rewrite_rows(const struct cutter *cutter, struct span rows, bool end_last_row, struct block *block,
                  struct error *err);
