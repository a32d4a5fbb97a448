/* The decoders against encoders written here from the format's description, read in steps of any size. */
#include "check.h"

#include "base/memory.h"
#include "parquet/bits.h"
#include "parquet/delta.h"
#include "parquet/runs.h"
#include "parquet/snappy.h"
#include "parquet/unpack.h"

#include <lz4.h>
#include <lz4frame.h>
#include <snappy-c.h>

enum { COUNT = 700 };

static uint64_t random_bits(uint64_t *seed, unsigned width)
{
    return width ? random_next(seed) >> (64 - width) : 0;
}

static void put_varint(struct buffer *out, uint64_t number)
{
    for (; number >= 0x80; number >>= 7)
        buffer_append(out, &(char){(char)(number | 0x80)}, 1);
    buffer_append(out, &number, 1);
}

static void put_zigzag(struct buffer *out, uint64_t number)
{
    put_varint(out, number << 1 ^ (0 - (number >> 63)));
}

/* The count is a multiple of 8. */
static void put_packed(struct buffer *out, const uint64_t *numbers, size_t count, unsigned width)
{
    unsigned char *bytes = memset(buffer_reserve(out, count * width / 8), 0, count * width / 8);
    for (size_t bit = 0; bit < count * width; bit++)
        bytes[bit / 8] |= (unsigned char)((numbers[bit / width] >> bit % width & 1) << bit % 8);
    out->size += count * width / 8;
}

/* With no more behind it than decoders may read, so that a sanitizer sees one that reads further. */
static struct span padded(struct buffer *bytes)
{
    bytes->data = xrealloc(bytes->data, bytes->capacity = bytes->size + PADDING);
    return (struct span){bytes->data, bytes->size};
}

TEST(vector_unpacking_equals_scalar)
{
    uint64_t seed = 1, data[80];
    for (int round = 0; round < 5000; round++) {
        uint32_t wanted[100], got[100];
        unsigned width = (unsigned)random_below(&seed, 33);
        size_t first = random_below(&seed, 64), count = random_below(&seed, 100);
        for (size_t i = 0; i < COUNT_OF(data); i++)
            data[i] = random_next(&seed);
        assert_int_equal(unpack_bits((char *)data, first, width, count, got),
                         unpack_bits_scalar((char *)data, first, width, count, wanted));
        assert_memory_equal(got, wanted, count * sizeof *got);
    }
}

static struct span random_runs(uint64_t *seed, unsigned width, uint64_t *numbers, struct buffer *bytes)
{
    for (size_t done = 0, count; done < COUNT; done += count) {
        bool is_packed = random_below(seed, 2);
        count = is_packed ? 8 * (1 + random_below(seed, 12)) : 1 + random_below(seed, 90);
        for (size_t i = 0; i < count; i++)
            numbers[done + i] = is_packed || !i ? random_bits(seed, width) : numbers[done];
        put_varint(bytes, is_packed ? count / 4 + 1 : 2 * count);
        if (is_packed)
            put_packed(bytes, numbers + done, count, width);
        else
            buffer_append(bytes, &numbers[done], (width + 7) / 8);
    }
    return padded(bytes);
}

TEST(runs_give_their_numbers_and_levels)
{
    uint64_t seed = 2, numbers[COUNT + 100];
    for (unsigned round = 0; round < 330; round++) {
        struct buffer bytes = {0};
        unsigned width = round % 33;
        struct runs runs = runs_of(random_runs(&seed, width, numbers, &bytes), width), levels = runs;
        uint32_t got[COUNT];
        uint8_t narrow[COUNT], max = (uint8_t)((UINT64_C(1) << width) - 1), wanted = round % 2 ? max : 0;
        size_t matches = 0, counted = 0;
        for (size_t done = 0, step; done < COUNT; done += step) {
            step = 1 + random_below(&seed, COUNT - done);
            assert_true(runs_read(&runs, step, UINT64_C(1) << width, got + done));
            assert_true(width > 8 || runs_read_levels(&levels, step, max, wanted, narrow + done, &matches));
        }
        for (size_t i = 0; i < COUNT; counted += numbers[i++] == wanted)
            assert_true(got[i] == numbers[i] && (width > 8 || narrow[i] == numbers[i]));
        assert_true(width > 8 || matches == counted);
        assert_false(runs_read(&runs, 100, UINT64_MAX, got));
        buffer_free(&bytes);
    }
}

TEST(runs_refuse_numbers_past_the_limit)
{
    static const char REPEATED[PADDING] = {4, 5}, PACKED[PADDING] = {3, (char)0x88, (char)0xc6, (char)0xfa};
    uint32_t got[8];
    uint8_t levels[8];
    size_t matches = 0;
    struct runs repeated = runs_of((struct span){REPEATED, 2}, 3),
                packed = runs_of((struct span){PACKED, 4}, 3);
    assert_false(runs_read(&(struct runs[]){repeated}[0], 2, 5, got));
    assert_false(runs_read(&(struct runs[]){packed}[0], 8, 7, got));
    assert_false(runs_read_levels(&repeated, 2, 4, 0, levels, &matches));
    assert_false(runs_read_levels(&packed, 8, 6, 0, levels, &matches));
}

TEST(old_levels_start_at_the_high_bit)
{
    static const char BYTES[PADDING] = {0x05, 0x39, 0x77};
    struct runs runs = runs_of_old_levels((struct span){BYTES, 3}, 3);
    uint8_t levels[8];
    size_t matches = 0;
    assert_true(runs_read_levels(&runs, 8, 7, 7, levels, &matches));
    assert_memory_equal(levels, "\0\1\2\3\4\5\6\7", 8);
    assert_false(runs_read_levels(&runs, 1, 7, 7, levels, &matches));
}

/* Blocks of 128 in four miniblocks. Those that the numbers do not reach have a width but no bytes. */
static void put_random_deltas(uint64_t *seed, size_t count, uint64_t *numbers, struct buffer *bytes)
{
    put_varint(bytes, 128);
    put_varint(bytes, 4);
    put_varint(bytes, count);
    put_zigzag(bytes, numbers[0] = random_next(seed));
    for (size_t done = 1; done < count;) {
        uint64_t least = random_next(seed), deltas[32];
        uint8_t widths[4];
        for (size_t i = 0; i < 4; i++)
            widths[i] = (uint8_t)(done + 32 * i < count ? random_below(seed, 65) : 200);
        put_zigzag(bytes, least);
        buffer_append(bytes, widths, 4);
        for (size_t mini = 0; mini < 4 && done < count; mini++) {
            for (size_t i = 0; i < 32; i++, done++)
                numbers[done] = numbers[done - 1] + least + (deltas[i] = random_bits(seed, widths[mini]));
            put_packed(bytes, deltas, 32, widths[mini]);
        }
    }
}

TEST(deltas_give_their_numbers_and_their_end)
{
    uint64_t seed = 3, numbers[COUNT + 32] = {0};
    for (size_t round = 0; round < 300; round++) {
        struct buffer bytes = {0};
        struct delta delta;
        struct span following = {0};
        union value got[COUNT];
        size_t count = round < 140 ? round : random_below(&seed, COUNT);
        put_random_deltas(&seed, count, numbers, &bytes);
        buffer_append(&bytes, "next", 4);
        assert_true(delta_open(&delta, padded(&bytes)) && delta_following(delta, &following));
        assert_ptr_equal(following.data, bytes.data + bytes.size - 4);
        for (size_t done = 0, step; done < count; done += step)
            assert_true(delta_read(&delta, step = 1 + random_below(&seed, count - done), got + done));
        assert_memory_equal(got, numbers, count * sizeof *got);
        assert_false(delta_read(&delta, 1, got));
        buffer_free(&bytes);
    }
}

enum { PAGE = 3 * SNAPPY_PART + 1000 };

static char *random_page(uint64_t *seed)
{
    char *page = xmalloc(PAGE);
    for (size_t at = 0, back = 0; at < PAGE; at++) {
        if (random_below(seed, back ? 20 : at < SNAPPY_PART ? 400 : 10) == 0)
            back = back ? 0 : random_below(seed, MIN(at, (size_t)5000) + 1);
        page[at] = back ? page[at - back] : (char)random_next(seed);
    }
    return page;
}

TEST(snappy_pages_come_apart)
{
    uint64_t seed = 4;
    char *page = random_page(&seed), *packed = xcalloc(2, PAGE);
    char *out = xmalloc(PAGE + PADDING);
    size_t size = 2 * PAGE, at = 3; /* after the size of the whole */
    assert_int_equal(snappy_compress(page, PAGE, packed, &size), SNAPPY_OK);
    assert_int_equal(snappy_unpack((struct span){packed + at, 100}, out, SNAPPY_PART), 0);
    for (size_t made = 0, used; made < PAGE; at += used, made += SNAPPY_PART)
        assert_true(used = snappy_unpack((struct span){packed + at, size - at}, out + made,
                                         MIN(PAGE - made, (size_t)SNAPPY_PART)));
    assert_int_equal(at, size);
    assert_memory_equal(out, page, PAGE);
    free(out);
    free(packed);
    free(page);
}

/* `stated` is the distance that a copy claims; `digits` is how many bytes give a long literal's length. */
struct snappy_element {
    size_t kind, length, distance, stated, digits;
};

/* Appends it to the stream, and writes what it stands for at `plain`. Returns its length. */
static size_t put_element(uint64_t *seed, struct snappy_element element, struct buffer *packed, char *plain)
{
    size_t kind = element.kind, length = element.length, digits = element.digits;
    size_t high = kind == 1 ? (element.distance >> 8 << 3) + length - 4 : digits ? 59 + digits : length - 1;
    buffer_append(packed, &(uint8_t){(uint8_t)(high << 2 | kind)}, 1);
    buffer_append(packed, &(uint32_t){(uint32_t)(kind ? element.stated : length - 1)},
                  kind == 3 ? 4 : kind + digits);
    for (char *at = plain; at < plain + length; at++)
        *at = kind ? *(at - element.distance) : (char)random_next(seed);
    buffer_append(packed, plain, kind ? 0 : length);
    return length;
}

/* Every kind of element, with the lengths and distances that the library's own encoder never writes. */
static size_t random_elements(uint64_t *seed, struct buffer *packed, char *plain)
{
    size_t made = 0;
    for (size_t left = 1 + random_below(seed, 30); left; left--) {
        size_t kind = made ? random_below(seed, 4) : 0, length = 1 + random_below(seed, kind ? 64 : 200);
        size_t reach = random_below(seed, 2) ? 20 : 2047,
               distance = made ? 1 + random_below(seed, MIN(made, reach)) : 0;
        size_t digits = kind || (length <= 60 && random_below(seed, 8)) ? 0 : 1 + random_below(seed, 4);
        length = kind == 1 ? 4 + length % 8 : length;
        made += put_element(seed, (struct snappy_element){kind, length, distance, distance, digits}, packed,
                            plain + made);
    }
    return made;
}

TEST(snappy_takes_any_stream_and_stays_within_a_damaged_one)
{
    uint64_t seed = 6;
    size_t refused = 0;
    for (int round = 0; round < 20000; round++) {
        struct buffer stream = {0}, out = {0};
        struct error err;
        char plain[30 * 200];
        buffer_append(&stream, "..", 2);
        size_t size = random_elements(&seed, &stream, plain);
        stream.data[0] = (char)(size | 0x80);
        stream.data[1] = (char)(size >> 7);
        char *packed = memcpy(xcalloc(1, stream.size + PADDING), stream.data, stream.size);
        assert_true(page_unpack(SNAPPY, (struct span){packed, stream.size}, size, &out, &err));
        assert_memory_equal(out.data, plain, size);
        buffer_free(&out);
        assert_false(page_unpack(SNAPPY, (struct span){packed, stream.size - 1}, size, &out, &err));
        packed[random_below(&seed, stream.size)] = (char)random_next(&seed);
        refused += !page_unpack(SNAPPY, (struct span){packed, stream.size}, size, &out, &err);
        free(packed);
        buffer_free(&stream);
        buffer_free(&out);
    }
    assert_true(refused > 500);
}

enum { USUAL_ELEMENTS = 3000, USUAL_ROOM = USUAL_ELEMENTS * 64 + PADDING };

/* Short literals and copies alone, as far back as they can reach. `wrong` is the one that reaches too far. */
static size_t usual_elements(uint64_t *seed, size_t wrong, struct buffer *packed, char *plain)
{
    size_t made = 0, longest = (size_t[]){1, 12, 20, 60, 64}[random_below(seed, 5)];
    size_t reach = (size_t[]){9, 70, 2047, UINT16_MAX}[random_below(seed, 4)];
    for (size_t n = 0; n < USUAL_ELEMENTS; n++) {
        size_t kind = n == wrong ? 2 : made ? random_below(seed, 3) : 0;
        size_t length = kind == 1 ? 4 + random_below(seed, 8)
                                  : 1 + random_below(seed, kind ? longest : MIN(longest, 60U));
        size_t farthest = MIN(made, kind == 1 ? MIN(reach, 2047U) : reach);
        size_t distance = !made || !random_below(seed, 9) ? farthest : 1 + random_below(seed, farthest);
        size_t stated = n != wrong ? distance : made < UINT16_MAX && random_below(seed, 2) ? made + 1 : 0;
        made += put_element(seed, (struct snappy_element){kind, length, distance, stated, 0}, packed,
                            plain + made);
    }
    return made;
}

TEST(snappy_takes_long_runs_of_usual_elements)
{
    static char plain[USUAL_ROOM];
    for (uint64_t round = 0; round < 600; round++) {
        uint64_t seed = round;
        struct buffer stream = {0};
        size_t wrong = round % 2 ? random_below(&seed, USUAL_ELEMENTS) : SIZE_MAX;
        size_t size = usual_elements(&seed, wrong, &stream, plain), used = stream.size;
        if (round % 3 == 0) /* the next part follows */
            usual_elements(&seed, SIZE_MAX, &stream, (char[USUAL_ROOM]){0});
        char *packed = memcpy(xcalloc(1, stream.size + PADDING), stream.data, stream.size);
        char *out = xmalloc(size + PADDING);
        assert_int_equal(snappy_unpack((struct span){packed, stream.size}, out, size), round % 2 ? 0 : used);
        assert_memory_equal(out, plain, round % 2 ? 0 : size);
        assert_int_equal(snappy_unpack((struct span){packed, used - 1 - random_below(&seed, 200)}, out, size),
                         0);
        free(out);
        free(packed);
        buffer_free(&stream);
    }
}

static void check_lz4(const char *page, struct buffer *packed)
{
    struct buffer out = {0};
    struct error err;
    assert_true(page_unpack(LZ4_LEGACY, (struct span){packed->data, packed->size}, PAGE, &out, &err));
    assert_memory_equal(out.data, page, PAGE);
    assert_false(page_unpack(LZ4_LEGACY, (struct span){packed->data, packed->size - 1}, PAGE, &out, &err));
    assert_false(page_unpack(LZ4_LEGACY, (struct span){packed->data, packed->size}, PAGE + 1, &out, &err));
    buffer_free(&out);
    packed->size = 0;
}

static void put_hadoop_part(struct buffer *packed, const char *bytes, int size)
{
    uint32_t made = (uint32_t)LZ4_compress_default(bytes, packed->data + packed->size + 4, size, PAGE);
    buffer_append(packed, &(uint32_t){__builtin_bswap32(made)}, 4);
    packed->size += made;
}

TEST(old_lz4_is_read_in_each_framing)
{
    uint64_t seed = 5;
    struct buffer packed = {0};
    char *page = random_page(&seed), *room = buffer_reserve(&packed, 3 * PAGE);
    packed.size = (size_t)LZ4_compress_default(page, room, PAGE, 2 * PAGE);
    check_lz4(page, &packed);
    packed.size = LZ4F_compressFrame(room, 2 * PAGE, page, PAGE, NULL);
    check_lz4(page, &packed);
    buffer_append(&packed, &(uint32_t){__builtin_bswap32(3000)}, 4);
    put_hadoop_part(&packed, page, 1000);
    put_hadoop_part(&packed, page + 1000, 2000);
    buffer_append(&packed, &(uint32_t){__builtin_bswap32(PAGE - 3000)}, 4);
    put_hadoop_part(&packed, page + 3000, PAGE - 3000);
    check_lz4(page, &packed);
    buffer_free(&packed);
    free(page);
}

TEST(a_false_size_takes_little_memory)
{
    for (int32_t codec = UNCOMPRESSED; codec <= LZ4_RAW; codec++) {
        struct buffer out = {0};
        struct error err;
        assert_false(
            page_unpack(codec, (struct span){"\x80\x80\x80\x80\x04 little", 12}, 1024 * MIB, &out, &err));
        assert_true(out.capacity < 8 * MIB);
        buffer_free(&out);
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(vector_unpacking_equals_scalar),
        cmocka_unit_test(runs_give_their_numbers_and_levels),
        cmocka_unit_test(runs_refuse_numbers_past_the_limit),
        cmocka_unit_test(old_levels_start_at_the_high_bit),
        cmocka_unit_test(deltas_give_their_numbers_and_their_end),
        cmocka_unit_test(snappy_pages_come_apart),
        cmocka_unit_test(snappy_takes_any_stream_and_stays_within_a_damaged_one),
        cmocka_unit_test(snappy_takes_long_runs_of_usual_elements),
        cmocka_unit_test(old_lz4_is_read_in_each_framing),
        cmocka_unit_test(a_false_size_takes_little_memory),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
