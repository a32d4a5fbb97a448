/* The S3 store, and the two halves of its work. */
#pragma once

#include "store/s3/request.h"
#include "store/s3/settings.h"

struct bucket {
    struct store store;
    struct s3_settings settings;
    struct s3_transport *transport;
    struct read_ahead *ahead;
};

static inline struct bucket *bucket_of(struct store *store)
{
    return (struct bucket *)store;
}

bool bucket_find(struct store *store, const char *name, bool is_glob, struct listing *listing, bool *found,
                 struct error *err);
struct store_file *bucket_open(struct store *store, const struct store_entry *entry, struct error *err);
