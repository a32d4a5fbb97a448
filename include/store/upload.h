/* The writing side of a store. An upload gathers one file out of sight, and shows it at commit.
 * These are only the means: the rules for what is published, and when, are in store/staging.h.
 * Names are relative to the store. Calls block, so only workers make them. Any thread may call a
 * store's operations; an upload has one thread at a time. */
#pragma once

#include "base/dialect.h"
#include "store/store.h"

/* What a file may take the place of is said by `replaces`: NULL for nothing, ANY_VERSION, or one
 * version. If the name holds anything else, the call fails with STATUS_CONFLICT. */
#define ANY_VERSION "*"

struct file_version {
    char text[128]; /* as `look` gives it */
};

/* How another thread ends long work: it sets a reason that lasts as long as the work. */
struct interruption {
    const struct error *_Atomic reason;
};

/* NULL is allowed. */
static inline bool interruption_check(const struct interruption *interruption, struct error *err)
{
    const struct error *reason = interruption ? interruption->reason : NULL;
    if (reason)
        *err = *reason;
    return !reason;
}

struct upload {
    const struct upload_ops *ops;
    uint64_t size; /* of all that write and copy were given */
};

struct upload_ops {
    /* It may return before the bytes are stored, and then a later call reports their failure. */
    bool (*write)(struct upload *upload, struct span data, struct error *err);
    /* As write, with bytes of a file that this store's `open` gave. Fails if that has changed. */
    bool (*copy)(struct upload *upload, struct store_file *from, struct byte_range range, struct error *err);
    /* No more is coming for now: gives up memory and descriptors. */
    bool (*rest)(struct upload *upload, struct error *err);
    /* No more is coming ever. Makes it durable, still out of sight, so that `resume` finds it even in
     * another process. It holds no descriptor and next to no memory afterwards. */
    bool (*seal)(struct upload *upload, struct error *err);
    /* Shows the whole file at once, sealed or not, and leaves nothing at its staged name. */
    bool (*commit)(struct upload *upload, const char *replaces, struct file_version *made, struct error *err);
    /* Frees it. One that is neither sealed nor committed is aborted; a sealed one stays until `discard`. */
    void (*close)(struct upload *upload);
};

struct store_write_ops {
    /* Starts an upload to `name`, and copies both strings. `staged` is an unused name under a
     * STAGING_FOLDER. Whatever the store keeps for the upload, from the first byte on, can be found from
     * there: a folder keeps the bytes themselves at that name, and S3 a note of the multipart upload. */
    struct upload *(*begin)(struct store *store, const char *name, const char *staged, struct error *err);
    /* The upload that was sealed at `staged`, ready to commit. STATUS_NOT_FOUND if there is none. */
    struct upload *(*resume)(struct store *store, const char *name, const char *staged, struct error *err);
    /* Removes all under this folder of a staging folder, and aborts the uploads that were staged there. */
    bool (*discard)(struct store *store, const char *folder, struct error *err);

    /* Stores a small file in one step, durably. */
    bool (*put)(struct store *store, const char *name, struct span data, const char *replaces,
                struct error *err);
    /* A name that holds nothing is no failure. */
    bool (*remove)(struct store *store, const char *name, struct error *err);
    /* The same, for what does no harm if it stays, or comes back after a power cut. */
    void (*drop)(struct store *store, const char *name);

    /* These three pass over nothing, hidden or not, and each entry has its version, size and time.
     * `look` appends the file of exactly this name, if there is one. `list` appends every file at any
     * depth under a folder, which need not exist; the folder's name is "" or ends with a slash. */
    bool (*look)(struct store *store, const char *name, struct listing *listing, struct error *err);
    bool (*list)(struct store *store, const char *folder, struct listing *listing, struct error *err);
    struct store_file *(*open)(struct store *store, const struct store_entry *entry, struct error *err);
};

static inline void upload_close(struct upload *upload)
{
    if (upload)
        upload->ops->close(upload);
}
