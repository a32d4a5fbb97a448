/* Text and CSV, from files, pipes and transforms. */
#pragma once

#include "feed/feed.h"

/* As feed_open, once the files are known to be text. The listing outlives the feed. */
struct feed *text_feed_open(const struct feed_request *request, const struct listing *files,
                            struct error *err);
