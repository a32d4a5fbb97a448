/* The order of a merge's next few thousand rows, found by sorting their leaves. Where hundreds of streams
 * take turns, each step of a tournament waits for the cache; the steps of a sort do not wait for each other.
 * It needs exact digests. Slots move on only as rows are picked, so a forecast can be dropped at any time.
 * One thread at a time. */
#pragma once

#include "merge/pick.h"
#include "merge/slots.h"

/* How many rows a forecast should cover; 0 if it does not pay for so many slots. */
size_t forecast_rows_for(size_t slot_count);

struct forecast *forecast_new(size_t slot_count);
void forecast_free(struct forecast *forecast); /* NULL is allowed */

/* `span` is about how far the leaves of that many rows lie apart. No leaf to come is less than `least`. */
void forecast_start(struct forecast *forecast, uint64_t least, uint64_t span);

/* As merge_pick. Sets `leaf` to one of the last slot that it came to, which may be hungry. */
size_t forecast_pick(struct forecast *forecast, struct slots *slots, struct pick *picks, size_t limit,
                     uint64_t *leaf);

/* The hungry slot has new keys. */
void forecast_feed(struct forecast *forecast, const struct slots *slots, size_t index);

/* The keys have come too unevenly, or in runs. It picks no more until it is started again. */
bool forecast_has_given_up(const struct forecast *forecast);
