/* Merges sorted streams: a tournament tree of slots, one for each stream, each holding the keys of that
 * stream's next rows. It says which rows come next, and never sees the rows. Equal keys keep the order
 * of their slots. One thread at a time. */
#pragma once

#include "merge/keys.h"
#include "merge/pick.h"

#define NO_SLOT SIZE_MAX

/* A slot starts with a bound: a key, or the start of one, that none of its own sorts before. It is not
 * asked for rows until the merge gets that far, so streams that do not overlap are never open together.
 * The bounds are one for each slot, and outlive the merge. */
struct merge *merge_new(const struct keys *bounds);
void merge_free(struct merge *merge);

/* Returns fewer than `limit` only when a slot is hungry or all have ended. */
size_t merge_pick(struct merge *merge, struct pick *picks, size_t limit);

/* The slot that must be fed or ended before the merge can go on; or NO_SLOT. */
size_t merge_hungry(const struct merge *merge);

/* Gives the hungry slot one or more keys, in order, which last until it has been fed again or ended.
 * False if the first sorts before the slot's last key, or its bound. */
bool merge_feed(struct merge *merge, const struct keys *keys);

/* The keys that a slot was last fed now lie here. */
void merge_move_keys(struct merge *merge, size_t slot, const struct keys *keys);

void merge_end_slot(struct merge *merge);
bool merge_is_done(const struct merge *merge);
