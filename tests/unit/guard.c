/* Any text, in any dialect, comes back as itself from a reader that follows the database's rules. */
#include "check.h"

#include "base/memory.h"
#include "base/uncached.h"
#include "render/grid.h"
#include "render/guard.h"
#include "render/marks.h"
#include "render/moves.h"

static const char ALPHABET[] = "\"'\\,|\t\n\r.N#: 01<b\xc3";

static char random_byte(uint64_t *seed, size_t rarity)
{
    return random_below(seed, rarity) ? 'a' : ALPHABET[random_below(seed, sizeof ALPHABET)];
}

TEST(vector_marks_equal_scalar_ones)
{
    uint64_t seed = 1;
    for (int round = 0; round < 1000; round++) {
        char data[3 * 64];
        uint64_t wanted[3], got[3];
        struct byte_set set = {.count = 1 + random_below(&seed, BYTE_SET_LIMIT)};
        for (size_t i = 0; i < set.count; i++)
            set.bytes[i] = random_byte(&seed, 1);
        for (size_t i = 0; i < sizeof data; i++)
            data[i] = random_byte(&seed, 2);
        mark_bytes_scalar(data, 3, &set, wanted);
        mark_bytes(data, 3, &set, got);
        assert_memory_equal(got, wanted, sizeof got);
        mark_bytes_baseline(data, 3, &set, got);
        assert_memory_equal(got, wanted, sizeof got);
    }
}

static void assert_is_data(const struct style *style, char byte)
{
    assert_true(byte != '\n' && byte != '\r' && byte != *style->delimiter);
}

static void read_csv(const struct style *style, struct span field, struct buffer *value)
{
    bool is_quoted = false;
    assert_false(field.size == 2 && memcmp(field.data, "\\.", 2) == 0);
    for (const char *at = field.data, *end = at + field.size; at < end; at++) {
        if (is_quoted && *at == style->escape && at + 1 < end &&
            (at[1] == style->escape || at[1] == style->quote)) {
            buffer_append(value, ++at, 1);
        } else if (*at == style->quote) {
            is_quoted = !is_quoted;
        } else {
            if (!is_quoted)
                assert_is_data(style, *at);
            buffer_append(value, at, 1);
        }
    }
    assert_false(is_quoted);
}

static void read_text(const struct style *style, struct span field, struct buffer *value)
{
    const char *end = field.data + field.size;
    for (const char *at = field.data; at + 1 < end; at += *at == '\\' ? 2 : 1)
        assert_false(at[0] == '\\' && at[1] == '.');
    for (const char *at = field.data; at < end; at++) {
        char byte = *at;
        assert_is_data(style, byte);
        if (style->has_escape && byte == style->escape) {
            assert_true(++at < end && *at != '\n' && *at != '\r' && !strchr("xbfv", *at));
            byte = *at == 'n' ? '\n' : *at == 'r' ? '\r' : *at == 't' ? '\t' : *at;
            if (*at >= '0' && *at <= '7') {
                byte = (char)((at[0] - '0') << 6 | (at[1] - '0') << 3 | (at[2] - '0'));
                at += 2;
            }
        }
        buffer_append(value, &byte, 1);
    }
}

static bool random_style(uint64_t *seed, struct style *style)
{
    static const char *const DELIMITERS[] = {NULL, "|", " ", ":", "."}, *const NULLS[] = {NULL, "", "N", "a",
                                                                                          "\\\\"};
    struct dialect dialect = {.csv = random_below(seed, 2), .quote = "\"'"[random_below(seed, 2)]};
    struct error err;
    dialect.escape = (dialect.csv ? "\"'\\" : "\\#o")[random_below(seed, 3)];
    return style_init(style, &dialect, DELIMITERS[random_below(seed, 5)], NULLS[random_below(seed, 5)], &err);
}

TEST(vector_moves_equal_baseline_ones)
{
    enum { ROWS = 23, WIDTH = 5, LONGEST = 200 };
    static char heap[LONGEST + 2 * PADDING], got[ROWS * WIDTH * (LONGEST + 2) + PADDING], wanted[sizeof got];
    for (uint64_t seed = 0; seed < 300; seed++) {
        uint64_t dice = seed;
        struct span cells[ROWS * WIDTH], moved[ROWS];
        size_t longest[WIDTH], got_ends[ROWS], wanted_ends[ROWS], count = 0,
                                                                  rows = 1 + random_below(&dice, ROWS);
        uint8_t levels[ROWS];
        for (size_t i = 0; i < sizeof heap; i++)
            heap[i] = (char)random_below(&dice, 256);
        for (size_t i = 0; i < WIDTH; i++)
            longest[i] = (size_t[]){0, 16, 31, 32, 64, LONGEST}[random_below(&dice, 6)];
        for (size_t i = 0; i < COUNT_OF(cells); i++)
            cells[i] = (struct span){heap + random_below(&dice, PADDING),
                                     random_below(&dice, longest[i / ROWS] + 1)};
        struct tile tile = {
            cells, rows, ROWS, longest, seed % (WIDTH + 1), {"|1234567", 1}, {"\r\n", seed % 3}};
        join_cells(&tile, got, got_ends);
        join_cells_baseline(&tile, wanted, wanted_ends);
        assert_memory_equal(got_ends, wanted_ends, rows * sizeof *got_ends);
        assert_memory_equal(got, wanted, got_ends[rows - 1]);

        for (size_t row = 0; row < rows; row++)
            count += (levels[row] = (uint8_t)random_below(&dice, 3)) == 2;
        spread_cells(memcpy(moved, cells, sizeof moved), count, levels, 2, rows, (struct span){heap, 999});
        spread_cells_baseline(cells, count, levels, 2, rows, (struct span){heap, 999});
        assert_memory_equal(moved, cells, rows * sizeof *moved);
    }
}

enum { GRID_ROWS = 37, GRID_WIDTH = 12, GRID_SLOTS = 5, GRID_LONGEST = 100 };

/* Sets both forms of one column. What lies behind a slot's longest cell is anything at all. */
static struct grid_column random_grid_column(uint64_t *dice, char *heap, uint32_t *indexes,
                                             struct span *cells, size_t *longest)
{
    size_t slot = (size_t[]){8, 16, 32, GRID_LONGEST}[random_below(dice, 4)], sizes[GRID_SLOTS];
    bool is_slotted = slot < GRID_LONGEST && random_below(dice, 2);
    bool has_no_nul = is_slotted || random_below(dice, 4);
    *longest = random_below(dice, slot);
    for (size_t i = 0; i < GRID_SLOTS * slot; i++)
        heap[i] = (char)(has_no_nul + random_below(dice, 3));
    for (size_t i = 0; i < GRID_SLOTS; i++) {
        sizes[i] = random_below(dice, *longest + 1);
        memset(heap + i * slot + sizes[i], 0, is_slotted ? *longest - sizes[i] : 0);
    }
    for (size_t row = 0; row < GRID_ROWS; row++) {
        indexes[row] = (uint32_t)random_below(dice, GRID_SLOTS);
        cells[row] = (struct span){heap + indexes[row] * slot, sizes[indexes[row]]};
    }
    if (!is_slotted || random_below(dice, 2))
        return (struct grid_column){has_no_nul, is_slotted ? heap : NULL, slot, is_slotted ? indexes : NULL};
    char *own = heap + GRID_SLOTS * slot;
    for (size_t row = 0; row < GRID_ROWS; row++)
        memcpy(own + row * slot, cells[row].data, slot);
    return (struct grid_column){true, own, slot, NULL};
}

TEST(the_grid_joins_as_the_baseline_does)
{
    static char heaps[GRID_WIDTH][(GRID_SLOTS + GRID_ROWS) * GRID_LONGEST];
    static char got[GRID_ROWS * (GRID_WIDTH * (GRID_LONGEST + 1) + 8) + PADDING], wanted[sizeof got];
    const struct span delimiter = {"|1234567", 1};
    if (!grid_is_usable(delimiter, delimiter))
        skip();
    for (uint64_t seed = 0; seed < 3000; seed++) {
        uint64_t dice = seed;
        struct grid_column columns[GRID_WIDTH];
        struct span cells[GRID_WIDTH * GRID_ROWS];
        struct buffer scratch = {0};
        uint32_t indexes[GRID_WIDTH][GRID_ROWS], spread[GRID_ROWS];
        size_t longest[GRID_WIDTH], got_ends[GRID_ROWS], wanted_ends[GRID_ROWS];
        size_t rows = 1 + random_below(&dice, GRID_ROWS);
        uint8_t levels[GRID_ROWS];
        for (size_t i = 0; i < GRID_WIDTH; i++)
            columns[i] = random_grid_column(&dice, heaps[i], indexes[i], cells + i * GRID_ROWS, &longest[i]);
        struct tile tile = {
            cells, rows, GRID_ROWS, longest, 1 + seed % GRID_WIDTH, delimiter, {"\r\n345678", seed % 9}};
        grid_join(&tile, columns, &scratch, got, got_ends);
        join_cells_baseline(&tile, wanted, wanted_ends);
        assert_memory_equal(got_ends, wanted_ends, rows * sizeof *got_ends);
        assert_memory_equal(got, wanted, got_ends[rows - 1]);
        buffer_free(&scratch);

        for (size_t row = 0; row < rows; row++)
            levels[row] = (uint8_t)random_below(&dice, 3);
        grid_spread(indexes[0], levels, 2, rows, 99, spread);
        for (size_t row = 0, next = 0; row < rows; row++)
            assert_int_equal(spread[row], levels[row] == 2 ? indexes[0][next++] : 99);
    }
}

TEST(an_uncached_copy_is_a_copy)
{
    uint64_t dice = 1;
    char from[400], got[sizeof from], wanted[sizeof from];
    for (int round = 0; round < 2000; round++) {
        size_t at = random_below(&dice, 100), size = random_below(&dice, 300);
        for (size_t i = 0; i < sizeof from; i++)
            from[i] = (char)random_below(&dice, 256), got[i] = wanted[i] = (char)i;
        uncached_copy(got + at, from + 1, size);
        memcpy(wanted + at, from + 1, size);
        assert_memory_equal(got, wanted, sizeof got);
    }
}

TEST(fields_read_back_as_their_values)
{
    enum { MOST = 300 };
    uint64_t seed = 2;
    for (size_t round = 0; round < 20000; round++) {
        size_t count = round % 50 ? 1 + random_below(&seed, 20) : MOST,
               longest = round % 3 ? 30 + round % 40 : 150;
        struct style style;
        struct vector vector = {.in_bytes = true};
        struct span spans[MOST];
        struct cells cells = {.spans = spans};
        struct buffer marks = {0}, read = {0};
        assert_true(random_style(&seed, &style));
        for (size_t n = 0, rarity = 1 + random_below(&seed, 2) * random_below(&seed, 99); n < count; n++) {
            size_t size = random_below(&seed, random_below(&seed, 9) ? longest : 4);
            size_t gap = round % 2 * random_below(&seed, 40);
            memset(vector_add_bytes(&vector, gap), '\n', gap);
            vector_add_values(&vector, 1)->bytes = (struct slice){(uint32_t)vector.heap.size, (uint32_t)size};
            for (char *text = vector_add_bytes(&vector, size); size--;)
                text[size] = random_byte(&seed, rarity);
        }
        const char *cause =
            guard_values(&style, vector.heap.data, vector_values(&vector), count, &cells, &marks);
        if (cause) /* only where the dialect has no way to write it */
            assert_true(!style.csv &&
                        (!style.has_escape || vector_get(&vector, cells.failed).bytes.size == 0));
        for (size_t n = 0; n < (cause ? cells.failed : count); n++, read.size = 0) {
            struct span value = vector_get(&vector, n).bytes;
            assert_false(spans[n].size == style.null_size &&
                         memcmp(spans[n].data, style.null, style.null_size) == 0);
            assert_true(cause || spans[n].size <= cells.longest);
            (style.csv ? read_csv : read_text)(&style, spans[n], &read);
            assert_int_equal(read.size, value.size);
            assert_memory_equal(buffer_text(&read), value.data, value.size);
        }
        vector_clear(&vector);
        buffer_free(&cells.guarded);
        buffer_free(&marks);
        buffer_free(&read);
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(vector_marks_equal_scalar_ones),
        cmocka_unit_test(vector_moves_equal_baseline_ones),
        cmocka_unit_test(the_grid_joins_as_the_baseline_does),
        cmocka_unit_test(an_uncached_copy_is_a_copy),
        cmocka_unit_test(fields_read_back_as_their_values),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
