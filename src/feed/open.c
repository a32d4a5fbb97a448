#include "feed/feed.h"

#include "config/transform.h"
#include "feed/parquet.h"
#include "feed/text.h"
#include "store/folder.h"

#include <apr_strings.h>

bool feed_list_files(const struct feed_request *request, struct listing *files, struct error *err)
{
    if (request->forced_files)
        return folder_resolve_trusted(request->store, request->forced_files, files, err);
    if (!*request->url.path)
        return refuse(err, STATUS_BAD_REQUEST,
                      "invalid request (unable to set path): name a file, a folder or *");
    return store_resolve(request->store, request->url.path, files, err);
}

static bool check_safe(const struct transform *transform, const struct listing *files, struct error *err)
{
    for (size_t i = 0; i < files->count; i++) {
        if (!transform_check_path(transform, files->entries[i].location, err))
            return false;
    }
    return true;
}

static struct feed *open_parquet(const struct feed_request *request, const struct listing *files,
                                 struct error *err)
{
    for (size_t i = 0; i < files->count; i++) {
        if (files->entries[i].is_pipe) {
            error_set(err, STATUS_BAD_REQUEST, "Parquet cannot be read from a pipe: %s",
                      files->entries[i].name);
            return NULL;
        }
    }
    if (!url_options_suit(&request->url.options, URL_FOR_PARQUET, err))
        return NULL;
    return parquet_feed_open(request, files, err);
}

struct feed *feed_open(const struct feed_request *request, apr_pool_t *pool, struct error *err)
{
    struct listing *files = apr_pcalloc(pool, sizeof *files);
    const char *text = NULL, *parquet = NULL;
    files->pool = pool;
    if (!feed_list_files(request, files, err))
        return NULL;
    if (request->transform)
        return check_safe(request->transform, files, err) ? text_feed_open(request, files, err) : NULL;
    for (size_t i = files->count; i--;) {
        const char *name = files->entries[i].name;
        *(request->url.options.parquet || name_is_parquet(name) ? &parquet : &text) = name;
    }
    if (text && parquet) {
        error_set(err, STATUS_BAD_REQUEST,
                  "cannot mix Parquet and text in one scan: %s and %s; narrow the path, as in *.parquet",
                  parquet, text);
        return NULL;
    }
    if (parquet)
        return open_parquet(request, files, err);
    if (!text) { /* an empty folder has no format to hold the options to */
        struct feed_request *plain = apr_pmemdup(pool, request, sizeof *request);
        plain->url.options = (struct url_options){0};
        request = plain;
    }
    return text_feed_open(request, files, err);
}
