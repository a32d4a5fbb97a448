/* Finds what the database would misread without a word. Pure functions over data that starts at
 * the start of a row. */
#pragma once

#include "rows/walk.h"

/* Finds the first quoted line break whose quotes a letter or digit touches from outside, and gives
 * the place of the opening quote. Without one, that is the last opening quote. */
bool rows_find_stray_quote(const struct dialect *dialect, const char *data, size_t size, size_t *opened_at);

/* Whether a row, without its line end, is the \. that ends the database's input. */
bool row_is_end_marker(const struct dialect *dialect, const char *row, size_t size);

bool rows_find_end_marker(const struct dialect *dialect, const char *data, size_t size, struct row *row);
