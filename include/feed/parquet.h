/* Parquet files as one table of rows, in file order or merged. */
#pragma once

#include "feed/feed.h"

/* As feed_open, once the files are known to be Parquet. The listing outlives the feed. */
struct feed *parquet_feed_open(const struct feed_request *request, const struct listing *files,
                               struct error *err);

/* Appends the CREATE EXTERNAL TABLE statement that fits these files, served at `location`. */
bool parquet_describe(const struct feed_request *request, const struct listing *files, const char *location,
                      struct buffer *sql, struct error *err);
