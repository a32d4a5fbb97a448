#include "store/s3/writes.h"

#include "base/memory.h"
#include "base/text.h"
#include "base/workers.h"
#include "store/s3/list.h"
#include "store/s3/object.h"
#include "store/s3/upload.h"

#include <apr_strings.h>

enum { KEY_LIMIT = 1024 };

struct gathering {
    struct store *store;
    struct listing *listing;
};

static const char *key_of(struct store *store, const char *name, apr_pool_t *pool)
{
    return apr_pstrcat(pool, bucket_of(store)->settings.prefix, name, NULL);
}

static void add_entry(struct store *store, const char *key, const struct s3_version *version,
                      struct listing *listing)
{
    const struct s3_settings *settings = &bucket_of(store)->settings;
    const char *location = s3_location(settings, key, listing->pool);
    *listing_add(listing) =
        (struct store_entry){.name = s3_key_at(settings, location) + strlen(settings->prefix),
                             .location = location,
                             .version = apr_pstrdup(listing->pool, version->etag),
                             .size = version->size,
                             .modified = version->modified};
}

static bool look(struct store *store, const char *name, struct listing *listing, struct error *err)
{
    const char *key = key_of(store, name, listing->pool);
    struct s3_version version;
    if (!s3_stat(bucket_of(store), key, &version, err))
        return false;
    if (version.size != S3_SIZE_UNKNOWN)
        add_entry(store, key, &version, listing);
    return true;
}

static bool gather(void *context, const struct s3_item *item, struct error *err)
{
    const struct gathering *gathering = context;
    struct s3_version version = {.size = item->size, .modified = item->modified};
    if (!s3_version_set_etag(&version, item->etag))
        return failure(err, "the listing has a bad ETag for %s", item->key);
    if (!ends_with_any_case(item->key, "/"))
        add_entry(gathering->store, item->key, &version, gathering->listing);
    return true;
}

static bool list(struct store *store, const char *folder, struct listing *listing, struct error *err)
{
    return s3_list(bucket_of(store), key_of(store, folder, listing->pool), S3_ALL_LEVELS, gather,
                   &(struct gathering){store, listing}, err);
}

static struct upload *begin(struct store *store, const char *name, const char *staged, struct error *err)
{
    apr_pool_t *pool = pool_new();
    const char *key = key_of(store, name, pool), *note_key = key_of(store, staged, pool);
    if (MAX(strlen(key), strlen(note_key)) <= KEY_LIMIT)
        return s3_upload_new(bucket_of(store), key, note_key, NULL, pool);
    error_set(err, STATUS_BAD_REQUEST, "the name is too long for S3, whose keys have at most %d bytes: %s",
              KEY_LIMIT, name);
    apr_pool_destroy(pool);
    return NULL;
}

static struct upload *resume(struct store *store, const char *name, const char *staged, struct error *err)
{
    apr_pool_t *pool = pool_new();
    const char *key = key_of(store, name, pool);
    struct listing found = {.pool = pool};
    struct upload_note note = {0};
    if (look(store, staged, &found, err) &&
        (!found.count || note_read(bucket_of(store), found.entries, &note, pool, err))) {
        if (note.is_sealed && strcmp(note.multipart.key, key) == 0)
            return s3_upload_new(bucket_of(store), key, key_of(store, staged, pool), &note, pool);
        error_set(err, STATUS_NOT_FOUND, "no upload of %s waits at %s", name, staged);
    }
    apr_pool_destroy(pool);
    return NULL;
}

static bool put(struct store *store, const char *name, struct span data, const char *replaces,
                struct error *err)
{
    apr_pool_t *pool = pool_new();
    struct s3_payload payload = s3_payload_of(data, pool);
    struct s3_version made;
    bool ok = s3_put(bucket_of(store), key_of(store, name, pool), "", &payload, replaces, &made, err);
    apr_pool_destroy(pool);
    return ok;
}

static bool remove_object(struct store *store, const char *name, struct error *err)
{
    apr_pool_t *pool = pool_new();
    bool ok = s3_delete(bucket_of(store), key_of(store, name, pool), err);
    apr_pool_destroy(pool);
    return ok;
}

static void drop_object(struct store *store, const char *name)
{
    remove_object(store, name, &(struct error){0});
}

static bool discard_one(void *context, size_t index, struct error *err)
{
    const struct gathering *gathering = context;
    const struct store_entry *entry = &gathering->listing->entries[index];
    struct bucket *bucket = bucket_of(gathering->store);
    struct upload_note note;
    apr_pool_t *pool = pool_new();
    bool ok = note_read(bucket, entry, &note, pool, err) &&
              (!note.multipart.id || s3_multipart_abort(bucket, &note.multipart, err)) &&
              remove_object(gathering->store, entry->name, err);
    apr_pool_destroy(pool);
    return ok;
}

static bool discard(struct store *store, const char *folder, struct error *err)
{
    struct listing staged = {.pool = pool_new()};
    const char *prefix = apr_pstrcat(staged.pool, folder, ends_with_any_case(folder, "/") ? "" : "/", NULL);
    bool ok = list(store, prefix, &staged, err) &&
              workers_for_each(staged.count, store->parallel_reads, discard_one,
                               &(struct gathering){store, &staged}, err);
    apr_pool_destroy(staged.pool);
    return ok;
}

const struct store_write_ops BUCKET_WRITES = {.begin = begin,
                                              .resume = resume,
                                              .discard = discard,
                                              .put = put,
                                              .remove = remove_object,
                                              .drop = drop_object,
                                              .look = look,
                                              .list = list,
                                              .open = bucket_open};
