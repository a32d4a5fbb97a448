/* Where keyed blocks wait that memory has no room for: nameless files under $TMPDIR, made when they are first
 * needed. Any thread may use a spill; each queue or parked block is for one at a time. Calls block. */
#pragma once

#include "feed/merge/keyed_block.h"

struct spill *spill_new(void);
void spill_free(struct spill *spill);

struct spill_place {
    uint64_t offset;
    uint32_t size;   /* 0: nowhere */
    uint32_t extent; /* in the last block of one write: the size of it all, which can then be given back */
    uint32_t file;
};

/* The keyed blocks of one file, in order. All zeros is empty. */
struct spill_queue {
    struct buffer places;
    size_t taken;
};

/* Appends copies of the blocks. */
bool spill_put(struct spill *spill, struct spill_queue *queue, const struct cut_blocks *cut,
               struct error *err);

/* The queue is not empty. */
struct keyed_block *spill_take(struct spill *spill, struct spill_queue *queue, struct error *err);

static inline bool spill_queue_is_empty(const struct spill_queue *queue)
{
    return queue->places.size == 0;
}

void spill_queue_free(struct spill_queue *queue);

/* One keyed block, in memory or on disk. All zeros is none. */
struct parked_block {
    struct keyed_block *block;
    struct spill_place place;
};

/* Moves it to disk if it can, and returns how many bytes are there. */
size_t spill_park(struct spill *spill, struct parked_block *parked);
bool spill_unpark(struct spill *spill, struct parked_block *parked, struct error *err);

static inline bool parked_block_is_empty(const struct parked_block *parked)
{
    return !parked->block && !parked->place.size;
}
