/* Pages, from their headers to the text of rows. Two ways of reading a file must agree on its rows. */
#include "../unit/parquet_in_memory.h"

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size);

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    static const char *const URLS[] = {"a", "a?null=1&delimiter=:", "a?schemaless=true", "a?where=n>1"};
    struct in_memory memory;
    struct buffer whole = {0}, frugal = {0};
    struct error err;
    size_t choice = size ? data[0] : 0; /* no reader looks at a file's first bytes */
    apr_pool_t *pool = pool_new();
    in_memory_init(&memory, (struct span){(const char *)data, size}, URLS[choice % COUNT_OF(URLS)],
                   choice & 4, pool);
    in_memory_rows(&memory, false, 64 * KIB, &whole, &err);
    in_memory_rows(&memory, true, 64 * KIB, &frugal, &err);
    if (memcmp(buffer_text(&whole), buffer_text(&frugal), MIN(whole.size, frugal.size)) != 0)
        abort();
    buffer_free(&whole);
    buffer_free(&frugal);
    apr_pool_destroy(pool);
    return 0;
}
