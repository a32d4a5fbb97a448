/* Spark 2 and Hive count days before 15 October 1582 in the Julian calendar, so the 0001-01-01 that
 * a user gave them would read as a day in 1 BC. These give each day its name back. Any thread. */
#pragma once

#include "column/vector.h"

/* How many days a date or timestamp must move to keep its name; 0 for any since 1582. */
int64_t julian_shift(const struct type *type, struct datum value);

/* Moves the values from `first` on. The vector has no dictionary. */
void julian_to_gregorian(const struct type *type, struct vector *vector, size_t first);
