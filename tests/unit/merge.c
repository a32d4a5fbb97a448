/* Keys against the order of their values, and the merge against a stable sort. */
#include "check.h"

#include "base/memory.h"
#include "column/digits.h"
#include "merge/merge.h"

#include <math.h>

struct number {
    struct type type;
    struct datum datum;
    char bytes[24];
    int128 hundredths; /* its value */
};

static const struct type NUMBER_TYPES[] = {
    {.kind = KIND_SIGNED, .size = 4},
    {.kind = KIND_SIGNED, .size = 8},
    {.kind = KIND_UNSIGNED, .size = 8},
    {.kind = KIND_DECIMAL, .size = 4, .scale = 1},
    {.kind = KIND_DECIMAL, .size = 8, .scale = 2},
    {.kind = KIND_DECIMAL, .size = 7, .scale = 2, .in_bytes = true},
    {.kind = KIND_DECIMAL, .size = 16, .scale = 2, .in_bytes = true},
    {.kind = KIND_DECIMAL, .size = 24, .scale = 1, .in_bytes = true},
    {.kind = KIND_DOUBLE, .size = 8},
};

/* Near a few powers of two, where a careless conversion makes neighbours equal. */
static void random_number(uint64_t *seed, struct type type, struct number *number)
{
    static const unsigned POWERS[] = {0, 4, 26, 53, 62, 63};
    int128 value = ((int128)1 << POWERS[random_below(seed, type.size < 8                ? 3
                                                           : type.kind == KIND_UNSIGNED ? 6
                                                                                        : 5)]) +
                   (int128)random_below(seed, 3) - 1;
    value *= type.kind != KIND_UNSIGNED && random_below(seed, 2) ? -1 : 1;
    if (type.scale && value < 1 << 20 && value > -(1 << 20))
        value = value * POWERS_OF_TEN[type.scale] + (int128)random_below(seed, 2) * 5;
    double real = (double)value;
    *number =
        (struct number){type,
                        {.number = type.kind == KIND_DOUBLE ? (int64_t)load64(&real) : (int64_t)value},
                        {0},
                        (type.kind == KIND_DOUBLE ? (int128)real : value) * POWERS_OF_TEN[2 - type.scale]};
    for (size_t i = 0; i < type.size; i++)
        number->bytes[type.size - 1 - i] = (char)(value >> MIN(8 * i, (size_t)127));
    if (type.in_bytes)
        number->datum.bytes = (struct span){number->bytes, type.size};
}

static int sign_of(int128 number)
{
    return (number > 0) - (number < 0);
}

static int order_of(struct ordering ordering, const struct type *a_type, const struct datum *a,
                    const struct type *b_type, const struct datum *b)
{
    struct buffer keys = {0};
    assert_true(ordering_admit(&ordering, a_type) && ordering_admit(&ordering, b_type));
    key_append(&ordering, a_type, a, &keys);
    size_t size = keys.size;
    key_append(&ordering, b_type, b, &keys);
    int order = memcmp(keys.data, keys.data + size, MIN(size, keys.size - size));
    assert_true(order || 2 * size == keys.size); /* neither is the start of the other */
    buffer_free(&keys);
    return sign_of(order);
}

TEST(numbers_of_any_types_compare_by_value)
{
    uint64_t seed = 1;
    for (int round = 0; round < 30000; round++) {
        struct number a, b;
        struct ordering ordering = {.descending = round % 2};
        random_number(&seed, NUMBER_TYPES[random_below(&seed, COUNT_OF(NUMBER_TYPES))], &a);
        random_number(&seed, NUMBER_TYPES[random_below(&seed, COUNT_OF(NUMBER_TYPES))], &b);
        assert_int_equal(order_of(ordering, &a.type, &a.datum, &b.type, &b.datum),
                         sign_of(a.hundredths - b.hundredths) * (ordering.descending ? -1 : 1));
    }
}

TEST(floats_and_nulls_sort_as_in_the_database)
{
    const double VALUES[] = {-INFINITY, -1e300, -5e-324, -0.0, 0.0, 0.1, 1e300, INFINITY, NAN, -NAN};
    const int RANKS[] = {0, 1, 2, 3, 3, 4, 5, 6, 7, 7};
    const struct type type = {.kind = KIND_DOUBLE, .size = 8};
    struct ordering plain = {0}, mixed = {0};
    assert_true(ordering_admit(&mixed, NUMBER_TYPES));
    for (size_t i = 0; i < COUNT_OF(VALUES) * COUNT_OF(VALUES); i++) {
        size_t left = i / COUNT_OF(VALUES), right = i % COUNT_OF(VALUES);
        struct datum a = {.number = (int64_t)load64(&VALUES[left])},
                     b = {.number = (int64_t)load64(&VALUES[right])};
        assert_int_equal(order_of(plain, &type, &a, &type, &b), sign_of(RANKS[left] - RANKS[right]));
        assert_int_equal(order_of(mixed, &type, &a, &type, &b), sign_of(RANKS[left] - RANKS[right]));
        assert_int_equal(order_of((struct ordering){.descending = i % 2}, &type, NULL, &type, &a), 1);
        assert_int_equal(
            order_of((struct ordering){.descending = i % 2, .nulls_first = true}, &type, NULL, &type, &a),
            -1);
    }
}

TEST(text_sorts_by_bytes_with_nul_among_them)
{
    const struct span TEXTS[] = {{"", 0},  {"\0", 1},  {"\0\0", 2}, {"\0\1", 2}, {"\1", 1},
                                 {"a", 1}, {"a\0", 2}, {"ab", 2},   {"\xff", 1}};
    const struct type type = {.kind = KIND_STRING, .in_bytes = true};
    for (size_t i = 0; i < COUNT_OF(TEXTS) * COUNT_OF(TEXTS); i++) {
        size_t left = i / COUNT_OF(TEXTS), right = i % COUNT_OF(TEXTS);
        struct datum a = {.bytes = TEXTS[left]}, b = {.bytes = TEXTS[right]};
        assert_int_equal(order_of((struct ordering){0}, &type, &a, &type, &b), sign_of((int128)left - right));
        assert_int_equal(order_of((struct ordering){.descending = true}, &type, &a, &type, &b),
                         sign_of((int128)right - left));
    }
}

enum { MOST_STREAMS = 40, ROWS = 1500, LONGEST_KEY = 20 };

struct row {
    char key[LONGEST_KEY];
    size_t stream;
};

struct streams {
    struct row rows[ROWS]; /* in the order of a stable sort */
    size_t count, key_size;
    size_t next[MOST_STREAMS], fed[MOST_STREAMS][ROWS]; /* as indexes into rows */
    struct key_builder keys[MOST_STREAMS], bounds;
};

static int by_key_and_stream(const void *left, const void *right)
{
    const struct row *a = left, *b = right;
    int order = memcmp(a->key, b->key, LONGEST_KEY);
    return order ? order : sign_of((int128)a->stream - b->stream);
}

/* Streams may interleave or lie apart, and keys may be mostly ties, or differ only past their heads,
 * or in more bits than a digest has. */
static void deal(uint64_t *seed, struct streams *streams)
{
    size_t spread = 1 + random_below(seed, 2) * random_below(seed, 30000),
           apart = random_below(seed, 2) * random_below(seed, 800);
    streams->count = 1 + random_below(seed, MOST_STREAMS);
    streams->key_size = 2 + random_below(seed, LONGEST_KEY - 1);
    size_t prefixes = 1 + random_below(seed, 2) * random_below(seed, 6);
    for (struct row *row = streams->rows; row < streams->rows + ROWS; row++) {
        uint64_t prefix = random_below(seed, prefixes);
        for (size_t i = 0; prefixes > 1 && i < streams->key_size - 2; i++)
            row->key[i] = (char)random_below(&prefix, 256);
        row->stream = random_below(seed, streams->count);
        size_t number = random_below(seed, spread + 3) + apart * (row->stream * 7 % MOST_STREAMS);
        row->key[streams->key_size - 2] = (char)(number >> 8);
        row->key[streams->key_size - 1] = (char)number;
    }
    qsort(streams->rows, ROWS, sizeof(struct row), by_key_and_stream);
    for (size_t stream = 0; stream < streams->count; stream++) {
        size_t first = 0;
        while (first < ROWS - 1 && streams->rows[first].stream != stream)
            first++;
        key_builder_add(&streams->bounds,
                        (struct span){streams->rows[first].key, random_below(seed, streams->key_size + 1)});
    }
}

static void feed(uint64_t *seed, struct streams *streams, struct merge *merge)
{
    size_t stream = merge_hungry(merge), most = 1 + random_below(seed, 60);
    struct key_builder keys = {0};
    for (size_t *next = &streams->next[stream]; *next < ROWS && keys.count < most; ++*next) {
        if (streams->rows[*next].stream == stream) {
            streams->fed[stream][keys.count] = *next;
            key_builder_add(&keys, (struct span){streams->rows[*next].key, streams->key_size});
        }
    }
    struct keys view = key_builder_view(&keys);
    if (keys.count)
        assert_true(keys_first_out_of_order(&view) == keys.count && merge_feed(merge, &view));
    else
        merge_end_slot(merge);
    key_builder_free(&streams->keys[stream]);
    streams->keys[stream] = keys;
}

TEST(the_merge_equals_a_stable_sort)
{
    uint64_t seed = 2;
    for (int round = 0; round < 200; round++) {
        struct streams *streams = NEW(struct streams);
        deal(&seed, streams);
        struct keys bounds = key_builder_view(&streams->bounds);
        struct merge *merge = merge_new(&bounds);
        size_t done = 0;
        while (!merge_is_done(merge)) {
            struct pick picks[20];
            if (merge_hungry(merge) != NO_SLOT)
                feed(&seed, streams, merge);
            for (size_t i = 0, count = merge_pick(merge, picks, 1 + random_below(&seed, 20)); i < count;
                 i++) {
                for (size_t row = 0; row < picks[i].count; row++)
                    assert_int_equal(streams->fed[picks[i].slot][picks[i].first + row], done++);
            }
        }
        assert_int_equal(done, ROWS);
        merge_free(merge);
        key_builder_free(&streams->bounds);
        free(streams);
    }
}

enum { CROWD = 300, CROWD_ROWS = 60000 };

/* Row n of the merged order has keys[n], and next[n] follows it in its stream. */
struct crowd {
    struct key_head keys[CROWD_ROWS], bounds[CROWD], *fed[CROWD];
    size_t next[CROWD_ROWS], to_feed[CROWD], to_pick[CROWD], picked[CROWD];
};

/* Every so often the keys change their ways: how far apart they lie, how many are tied, how long a stream
 * keeps the lead, and how many streams have begun. Tied rows go to ascending streams, as in a stable merge.
 */
static void deal_crowd(uint64_t *seed, struct crowd *crowd)
{
    size_t *ends[CROWD], stream = 0, run = 1, begun = CROWD, steadiness = 1 + random_below(seed, CROWD_ROWS);
    uint64_t key = random_below(seed, 2) << 20, gap = 2;
    for (size_t i = 0; i < CROWD; i++)
        *(ends[i] = &crowd->to_feed[i]) = CROWD_ROWS;
    for (size_t row = 0; row < CROWD_ROWS; row++) {
        if (!random_below(seed, steadiness) || !row) {
            gap = (uint64_t)1 << random_below(seed, 4) * random_below(seed, 13);
            run = random_below(seed, 4) ? 1 : 1 + random_below(seed, 600);
            begun = 2 + random_below(seed, CROWD - 1);
        }
        size_t before = stream;
        stream = row / 700 % 4 == 0 && random_below(seed, run) ? stream : random_below(seed, begun);
        key += random_below(seed, gap) + (stream < before);
        crowd->keys[row] = (struct key_head){key >> 9, key & 511};
        if (ends[stream] == &crowd->to_feed[stream])
            crowd->bounds[stream] = crowd->keys[row - random_below(seed, MIN(row, (size_t)50) + 1)];
        *ends[stream] = row;
        *(ends[stream] = &crowd->next[row]) = CROWD_ROWS;
    }
    memcpy(crowd->to_pick, crowd->to_feed, sizeof crowd->to_pick);
}

static void feed_crowd(struct crowd *crowd, struct merge *merge, size_t most)
{
    size_t stream = merge_hungry(merge), count = 0;
    struct key_head *heads = xmalloc(most * sizeof *heads);
    for (size_t *row = &crowd->to_feed[stream]; *row < CROWD_ROWS && count < most; *row = crowd->next[*row])
        heads[count++] = crowd->keys[*row];
    if (count)
        assert_true(merge_feed(merge, &(struct keys){.count = count, .heads = heads}));
    else
        merge_end_slot(merge);
    free(crowd->fed[stream]);
    crowd->fed[stream] = heads;
    crowd->picked[stream] = 0;
}

TEST(hundreds_of_streams_merge_in_order_however_their_keys_lie)
{
    for (uint64_t round = 0; round < 120; round++) {
        uint64_t seed = round;
        struct crowd *crowd = NEW(struct crowd);
        deal_crowd(&seed, crowd);
        struct merge *merge = merge_new(&(struct keys){.count = CROWD, .heads = crowd->bounds});
        size_t done = 0, most = (size_t[]){2, 30, 2000}[round % 3];
        while (!merge_is_done(merge)) {
            struct pick picks[300];
            if (merge_hungry(merge) != NO_SLOT)
                feed_crowd(crowd, merge, 1 + random_below(&seed, most));
            size_t limit = 1 + random_below(&seed, COUNT_OF(picks)), count = merge_pick(merge, picks, limit);
            assert_true(count == limit || merge_is_done(merge) || merge_hungry(merge) != NO_SLOT);
            for (struct pick *pick = picks; pick < picks + count; pick++) {
                assert_int_equal(pick->first, crowd->picked[pick->slot]);
                crowd->picked[pick->slot] += pick->count;
                for (size_t *row = &crowd->to_pick[pick->slot]; pick->count--; *row = crowd->next[*row])
                    assert_int_equal(*row, done++);
            }
        }
        assert_int_equal(done, CROWD_ROWS);
        merge_free(merge);
        for (size_t i = 0; i < CROWD; i++)
            free(crowd->fed[i]);
        free(crowd);
    }
}

static struct keys keys_of(const char *letters, struct key_builder *builder)
{
    for (; *letters; letters++)
        key_builder_add(builder, (struct span){letters, 1});
    return key_builder_view(builder);
}

TEST(streams_that_lie_apart_are_taken_whole_and_in_turn)
{
    struct key_builder builders[4] = {0};
    struct keys bounds = keys_of("ma", builders), early = keys_of("abcde", builders + 1);
    struct keys behind = keys_of("d", builders + 2), unsorted = keys_of("aacb", builders + 3);
    struct merge *merge = merge_new(&bounds);
    struct pick picks[4];
    assert_int_equal(merge_hungry(merge), 1);
    assert_true(merge_feed(merge, &early));
    assert_int_equal(merge_pick(merge, picks, 4), 1);
    assert_int_equal(picks->count, 5);
    assert_int_equal(merge_hungry(merge), 1);
    assert_false(merge_feed(merge, &behind));
    merge_end_slot(merge);
    assert_int_equal(merge_hungry(merge), 0);
    assert_false(merge_feed(merge, &early));
    assert_int_equal(keys_first_out_of_order(&unsorted), 3);
    merge_free(merge);
    for (size_t i = 0; i < COUNT_OF(builders); i++)
        key_builder_free(&builders[i]);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(numbers_of_any_types_compare_by_value),
        cmocka_unit_test(floats_and_nulls_sort_as_in_the_database),
        cmocka_unit_test(text_sorts_by_bytes_with_nul_among_them),
        cmocka_unit_test(the_merge_equals_a_stable_sort),
        cmocka_unit_test(hundreds_of_streams_merge_in_order_however_their_keys_lie),
        cmocka_unit_test(streams_that_lie_apart_are_taken_whole_and_in_turn),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
