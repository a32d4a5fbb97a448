/* The credentials that sign requests. Any thread may use a keyring. No error quotes a secret. */
#pragma once

#include "store/s3/profile.h"

struct s3_keys {
    const char *id; /* NULL: requests go unsigned */
    const char *secret;
    const char *token; /* or NULL */
};

/* Takes the keys out of the environment, so that no child inherits them. No other thread may be
 * reading the environment. */
struct keyring *keyring_new(struct error *err);
void keyring_free(struct keyring *keyring);

/* A copy in the pool. Keys from a file are read again every second: temporary ones are renewed
 * there while the server runs. */
struct s3_keys keyring_keys(struct keyring *keyring, apr_pool_t *pool);
