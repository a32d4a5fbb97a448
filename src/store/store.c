#include "store/store.h"

#include "base/memory.h"
#include "base/text.h"

#include <apr_strings.h>
#include <fnmatch.h>
#include <string.h>

struct store_entry *listing_add(struct listing *listing)
{
    if (listing->count == listing->capacity) {
        listing->capacity = MAX(2 * listing->capacity, (size_t)4);
        struct store_entry *entries = apr_palloc(listing->pool, listing->capacity * sizeof *entries);
        if (listing->count)
            memcpy(entries, listing->entries, listing->count * sizeof *entries);
        listing->entries = entries;
    }
    listing->entries[listing->count] = (struct store_entry){0};
    return &listing->entries[listing->count++];
}

static int by_name(const void *a, const void *b)
{
    return strcmp(((const struct store_entry *)a)->name, ((const struct store_entry *)b)->name);
}

void listing_sort_from(struct listing *listing, size_t first)
{
    if (listing->count > first)
        qsort(listing->entries + first, listing->count - first, sizeof *listing->entries, by_name);
}

bool name_is_passed_over(const char *name)
{
    static const char *const MARKERS[] = {"_SUCCESS", "_temporary", "_*metadata", "_started*", "_committed*"};
    for (size_t i = 0; *name == '_' && i < COUNT_OF(MARKERS); i++) {
        if (fnmatch(MARKERS[i], name, 0) == 0)
            return true;
    }
    return *name == '.';
}

bool name_matches(const char *pattern, const char *name)
{
    if (strcmp(name, ".") == 0 || strcmp(name, "..") == 0 || (name_is_passed_over(name) && *pattern != *name))
        return false;
    return fnmatch(pattern, name, 0) == 0;
}

bool name_has_wildcard(const char *pattern)
{
    return strpbrk(pattern, "*?[") != NULL;
}

bool name_is_parquet(const char *name)
{
    return ends_with_any_case(name, ".parquet") || ends_with_any_case(name, ".parq");
}

bool refuse_delta_table(const char *folder, struct error *err)
{
    return refuse(err, STATUS_BAD_REQUEST,
                  "cannot serve a Delta table: folder %s has a " DELTA_LOG
                  ", so its files include deleted rows; export the table to plain Parquet first",
                  *folder ? folder : ".");
}

static bool resolve_list(struct store *store, const char *path, struct listing *listing, struct error *err)
{
    char *rest = apr_pstrdup(listing->pool, path);
    bool is_list = strchr(path, ' ') != NULL, found = false;
    for (const char *name; (name = strsep(&rest, " "));) {
        if (!*name)
            continue;
        found = false;
        if (is_list && !store->ops->find(store, name, false, listing, &found, err))
            return false;
        if (!found && name_has_wildcard(name) && !store->ops->find(store, name, true, listing, &found, err))
            return false;
        if (!found)
            return refuse(err, STATUS_NOT_FOUND, "file not found: %s", name);
    }
    return found || refuse(err, STATUS_NOT_FOUND, "file not found: %s", path);
}

bool store_resolve(struct store *store, const char *path, struct listing *listing, struct error *err)
{
    bool found = false;
    return store->ops->find(store, path, false, listing, &found, err) &&
           (found || resolve_list(store, path, listing, err));
}

struct store_file *store_file_retain(struct store_file *file)
{
    atomic_fetch_add(&file->users, 1);
    return file;
}

void store_file_release(struct store_file *file)
{
    if (file && atomic_fetch_sub(&file->users, 1) == 1)
        file->ops->close(file);
}
