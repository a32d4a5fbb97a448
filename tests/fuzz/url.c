/* A URL and its options. No path that is accepted may lead up. */
#include "proto/url.h"
#include "base/memory.h"

#include <apr_strings.h>
#include <assert.h>
#include <string.h>

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size);

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    struct url url;
    struct error err;
    apr_pool_t *pool = pool_new();
    if (url_parse(&url, apr_pstrmemdup(pool, (const char *)data, size), pool, &err)) {
        assert(!strstr(apr_pstrcat(pool, "/", url.path, "/", NULL), "/../"));
        assert(!strchr(url.path, '\\') && *url.path != '/');
        assert(url.options.shard.index < MAX(url.options.shard.count, 1U));
        url_options_suit(&url.options, URL_FOR_TEXT, &err);
    }
    apr_pool_destroy(pool);
    return 0;
}
