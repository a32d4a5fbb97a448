/* Makes the parcels of a merge's files ahead of their use, on whichever workers lend a hand.
 *
 * Each file under way has the parcel that is being merged and one or more coming, all of a size that lets
 * them fit a fixed budget. Readers keep their pages within another. One that does not fit renders as much
 * as its pages cost to read, leaves that on disk and sheds them, so that time stays in proportion. */
#pragma once

#include "feed/parquet/parcel.h"

#define MERGE_MEMORY_LIMIT (1024 * MIB)

/* Both outlive it. */
struct supply *supply_new(const struct table *table, const struct order *order, size_t threads);
void supply_free(struct supply *supply);

/* The next parcel of a file, or NULL after its last. It works or waits until there is one.
 * One thread at a time. */
bool supply_take(struct supply *supply, size_t file, struct parcel **parcel, struct error *err);

/* Any thread may call these two. */

/* Frees a list of parcels that were taken. */
void supply_give_back(struct supply *supply, struct parcel *parcels);

/* Does the work that is waiting. */
bool supply_work(struct supply *supply, struct error *err);
