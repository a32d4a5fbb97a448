/* Runs a feed on the workers, a bounded way ahead of whoever takes its blocks.
 * Any thread may call these, and none of them blocks. */
#pragma once

#include "feed/feed.h"

struct pump;

/* Called on workers, with no lock of the pump's held. */
struct pump_hooks {
    /* Optional: last, parallel work on each block. */
    void (*prepare)(void *owner, struct block *block);
    /* pump_take has something new to say. */
    void (*changed)(void *owner);
    /* After pump_stop, once the feed is closed. The last call. */
    void (*stopped)(void *owner);
    void *owner;
};

/* For a new feed's request: smaller, the more readers and workers there are to hold one. */
size_t pump_block_size(unsigned segment_count);

/* Takes ownership of the feed. */
struct pump *pump_start(struct feed *feed, const struct pump_hooks *hooks);

/* STEP_DONE hands over a block. STEP_WAIT means that `changed` will be called. With is_first,
 * blocks marked not_first are left for someone else. */
enum step pump_take(struct pump *pump, bool is_first, struct block **block, struct error *err);

/* From now on, lanes need not leave in order. */
void pump_interleave(struct pump *pump);

/* No one is reading, and no block is in use: stop work and give up descriptors until the next take. */
void pump_rest(struct pump *pump);

/* How much of the feed's total_bytes has become blocks. */
uint64_t pump_progress(struct pump *pump);

/* Ends the work, finished or not, and frees the pump. The caller makes no further call. */
void pump_stop(struct pump *pump);
