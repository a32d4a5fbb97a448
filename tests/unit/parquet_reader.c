/* The reader on the fixtures: whole, frugal, cut and damaged. */
#include "check.h"

#include "parquet_in_memory.h"

#include <stdio.h>

static const char *const FIXTURES[] = {
    "types",         "nested",      "int96",     "rows-plain", "rows-dictionary", "rows-delta", "rows-split",
    "rows-checksum", "rows-snappy", "rows-gzip", "rows-zstd",  "rows-brotli",     "rows-lz4"};

/* make check says where the sources are. */
static struct buffer load(const char *name)
{
    struct buffer path = {0}, bytes = {0};
    const char *sources = getenv("srcdir");
    buffer_printf(&path, "%s/tests/fixtures/%s.parquet", sources ? sources : ".", name);
    FILE *file = fopen(buffer_text(&path), "rb");
    assert_non_null(file);
    bytes.size = fread(buffer_reserve(&bytes, 64 * KIB), 1, 64 * KIB, file);
    fclose(file);
    buffer_free(&path);
    return bytes;
}

static bool read_rows(struct span bytes, bool is_frugal, struct buffer *text)
{
    struct in_memory memory;
    struct error err;
    apr_pool_t *pool = pool_new();
    in_memory_init(&memory, bytes, "a", true, pool);
    text->size = 0;
    bool ok = in_memory_rows(&memory, is_frugal, 32 * KIB, text, &err);
    if (!ok)
        assert_non_null(strstr(err.text, "in-memory"));
    apr_pool_destroy(pool);
    return ok;
}

TEST(shedding_and_reading_in_parts_change_nothing)
{
    for (size_t i = 0; i < COUNT_OF(FIXTURES); i++) {
        struct buffer bytes = load(FIXTURES[i]), whole = {0}, frugal = {0};
        assert_true(read_rows((struct span){bytes.data, bytes.size}, false, &whole));
        assert_true(read_rows((struct span){bytes.data, bytes.size}, true, &frugal));
        assert_true(whole.size > 0);
        assert_string_equal(buffer_text(&frugal), buffer_text(&whole));
        buffer_free(&bytes);
        buffer_free(&whole);
        buffer_free(&frugal);
    }
}

TEST(a_cut_file_is_an_error)
{
    struct buffer bytes = load("nested"), text = {0};
    for (size_t size = 0; size < bytes.size; size++)
        assert_false(read_rows((struct span){bytes.data, size}, false, &text));
    buffer_free(&bytes);
}

/* Without a checksum, damage may only change a value. Either way the reader ends, within its buffers. */
TEST(damage_gives_rows_or_an_error_that_names_the_file)
{
    uint64_t seed = 1;
    for (size_t i = 0; i < COUNT_OF(FIXTURES); i++) {
        struct buffer bytes = load(FIXTURES[i]), text = {0};
        size_t errors = 0;
        for (size_t at = 0; at < bytes.size; at += i == 1 ? 1 : 1 + random_below(&seed, 40)) {
            char before = bytes.data[at];
            bytes.data[at] = (char)(before ^ (random_below(&seed, 2) ? 1 << random_below(&seed, 8) : 0xff));
            errors += !read_rows((struct span){bytes.data, bytes.size}, at % 8 == 0, &text);
            bytes.data[at] = before;
        }
        assert_true(errors > 0);
        buffer_free(&bytes);
        buffer_free(&text);
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(shedding_and_reading_in_parts_change_nothing),
        cmocka_unit_test(a_cut_file_is_an_error),
        cmocka_unit_test(damage_gives_rows_or_an_error_that_names_the_file),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
