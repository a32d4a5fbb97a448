/* The names in a file's header row. Immutable once parsed. */
#pragma once

#include "base/dialect.h"
#include "base/error.h"
#include "proto/url.h"

struct header_name {
    const char *text; /* unquoted and trimmed */
    size_t position;
};

struct header {
    char delimiter;
    size_t count;
    struct header_name *names; /* sorted by text, in any letter case */
    char *storage;
};

/* The database does not tell us the delimiter, so a comparison of headers has to guess it. */
char header_guess_delimiter(const struct dialect *dialect, struct span row);

void header_parse(struct header *header, const struct dialect *dialect, struct span row, char delimiter);
void header_free(struct header *header);

/* A name that both have, but in different places; or NULL. */
const char *header_find_moved(const struct header *first, const struct header *other);

/* Gives the position of each wanted name. */
bool header_locate(const struct header *header, const struct string_list *wanted, const char *location,
                   size_t *positions, struct error *err);
