/* AWS Signature Version 4, for GET requests to S3. No state; results live in the pool given. */
#pragma once

#include "store/s3/keys.h"

#include <time.h>

/* Each part as it is sent. */
struct s3_get {
    const char *host, *path;
    const char *query;            /* sorted by name; may be empty */
    const char *if_match, *range; /* either may be NULL */
};

/* Percent-encoding in the one form that signatures accept. */
const char *s3_encode(const char *text, bool keep_slashes, apr_pool_t *pool);

/* The request's headers, signed unless there are no keys. */
apr_table_t *s3_headers(const struct s3_get *get, const struct s3_keys *keys, const char *region, time_t now,
                        apr_pool_t *pool);
