/* The transforms of a -c file. Loaded once at start; then read-only, for any thread. */
#pragma once

#include "base/error.h"

#include <apr_pools.h>
#include <regex.h>

struct transform {
    const struct transform *next;
    const char *name;
    char **argv; /* ends with NULL */
    bool is_output;
    bool takes_paths;       /* runs once, on a file that lists the files */
    bool stderr_to_console; /* otherwise it goes to the database */
    regex_t *safe;          /* or NULL */
};

bool transforms_load(const char *path, apr_pool_t *pool, const struct transform **list, struct error *err);

/* NULL, with an error, if there is none of that name and direction. */
const struct transform *transform_find(const struct transform *list, const char *name, bool is_output,
                                       struct error *err);

/* Holds a full path to the transform's SAFE pattern. */
bool transform_check_path(const struct transform *transform, const char *path, struct error *err);
