/* Numbers, dates and times as text, against the C library; and the vector code against the scalar. */
#include "check.h"

#include "base/memory.h"
#include "column/digits.h"
#include "column/literal.h"
#include "render/grid.h"
#include "render/spell.h"
#include "render/spell_slots.h"

#include <float.h>
#include <inttypes.h>
#include <math.h>
#include <stdio.h>
#include <time.h>

static const char *text_of(struct type type, struct datum value)
{
    static char text[NUMBER_TEXT_LIMIT];
    *spell(text, &type, value) = '\0';
    return text;
}

static const char *number_text(enum kind kind, uint16_t scale, int64_t number)
{
    return text_of((struct type){.kind = kind, .scale = scale}, (struct datum){.number = number});
}

static const char *double_text(double value)
{
    return number_text(KIND_DOUBLE, 0, (int64_t)load64(&value));
}

/* Of any length, with more than chance of being at a power of ten. */
static int64_t random_number(uint64_t *seed, size_t bits)
{
    uint64_t size = random_below(seed, 8)
                        ? random_next(seed) >> (63 - random_below(seed, bits))
                        : POWERS_OF_TEN[random_below(seed, bits * 3 / 10)] - random_below(seed, 2);
    return (int64_t)(random_below(seed, 3) ? size : 0 - size);
}

TEST(integers_and_decimals_match_printf)
{
    uint64_t seed = 1;
    for (int round = 0; round < 50000; round++) {
        char wanted[80];
        int64_t number = round ? random_number(&seed, 64) : INT64_MIN;
        snprintf(wanted, sizeof wanted, "%" PRId64, number);
        assert_string_equal(number_text(KIND_SIGNED, 0, number), wanted);
        snprintf(wanted, sizeof wanted, "%" PRIu64, (uint64_t)number);
        assert_string_equal(number_text(KIND_UNSIGNED, 0, number), wanted);
        uint16_t scale = (uint16_t)(1 + random_below(&seed, 19));
        snprintf(wanted, sizeof wanted, "%s%" PRIu64 ".%0*" PRIu64, number < 0 ? "-" : "",
                 magnitude(number) / POWERS_OF_TEN[scale], scale, magnitude(number) % POWERS_OF_TEN[scale]);
        assert_string_equal(number_text(KIND_DECIMAL, scale, number), wanted);
    }
}

/* Digits are turned into bytes here by the opposite method: multiplying. */
TEST(wide_decimals_read_back)
{
    uint64_t seed = 2;
    for (int round = 0; round < 2000; round++) {
        char digits[DECIMAL_DIGITS_LIMIT + 2] = "-", bytes[DECIMAL_BYTES_LIMIT + 4];
        size_t count = 1 + random_below(&seed, round % 50 ? 80 : DECIMAL_DIGITS_LIMIT),
               size = count * 10 / 24 + 2;
        int sign = round % 2 ? -1 : 1;
        memset(bytes, 0, size);
        for (size_t i = 1; i <= count; i++) {
            digits[i] = (char)(i == 1 ? '1' + random_below(&seed, 9)
                                      : '0' + (round % 7 ? random_below(&seed, 10) : 0));
            int carry = sign * (digits[i] - '0');
            for (size_t at = size; at--; carry >>= 8)
                bytes[at] = (char)(carry += (unsigned char)bytes[at] * 10);
        }
        struct type type = {.kind = KIND_DECIMAL, .in_bytes = true};
        assert_string_equal(text_of(type, (struct datum){.bytes = {bytes, size}}), digits + (sign > 0));
    }
}

static size_t digit_count(const char *text)
{
    struct numeral numeral;
    assert_true(numeral_parse((struct span){text, strlen(text)}, &numeral));
    return numeral.digits.size -
           (numeral.digits.size && memchr(numeral.digits.data, '.', numeral.digits.size));
}

static void check_shortest(enum kind kind, uint64_t bits)
{
    char shorter[40];
    double value = float_value(&(struct type){.kind = kind}, (int64_t)bits);
    if (!isfinite(value))
        return;
    const char *text = number_text(kind, 0, (int64_t)bits);
    struct literal read;
    assert_true(literal_parse(&read, text, &(struct type){.kind = kind}));
    assert_memory_equal(&read.number, &value, sizeof value);
    literal_free(&read);
    if (kind == KIND_FLOAT)
        assert_true((float)strtod(text, NULL) == value);
    if (kind == KIND_DOUBLE)
        assert_true((double)strtold(text, NULL) == value);
    if (digit_count(text) < 2)
        return;
    snprintf(shorter, sizeof shorter, "%.*e", (int)digit_count(text) - 2, value);
    assert_true(literal_parse(&read, shorter, &(struct type){.kind = kind}));
    /* Unless x87's long double would misread that; where there is none, it cannot be told. */
    if (kind != KIND_DOUBLE ||
        (LDBL_MANT_DIG == 64 && fabs(value) >= DBL_MIN && (double)strtold(shorter, NULL) == value))
        assert_memory_not_equal(&read.number, &value, sizeof value);
    literal_free(&read);
}

TEST(floats_are_the_shortest_that_read_back)
{
    uint64_t seed = 3;
    for (uint64_t bits = 0; bits < 0x8000; bits++)
        check_shortest(KIND_HALF, bits);
    for (uint64_t step = 0; step < 3 * 2047; step++) { /* around each power of two */
        check_shortest(KIND_DOUBLE, (step / 3 << 52) + step % 3 - (step > 2));
        check_shortest(KIND_FLOAT, (step / 3 % 256 << 23) + step % 3);
    }
    for (int round = 0; round < 20000; round++) {
        double decimal = (double)random_number(&seed, 40) / 1000;
        check_shortest(KIND_DOUBLE, load64(&decimal));
        check_shortest(KIND_DOUBLE, random_next(&seed));
        check_shortest(KIND_FLOAT, (uint32_t)random_next(&seed));
    }
}

TEST(floats_are_laid_out_as_the_database_does)
{
    static const char *const TEXTS[] = {
        "0",     "-0",       "0.1",    "-1.5",  "100", "0.0001",   "1e-05",    "123456789012345",
        "1e+15", "1.5e+300", "5e-324", "1e+23", "NaN", "Infinity", "-Infinity"};
    for (size_t i = 0; i < COUNT_OF(TEXTS); i++)
        assert_string_equal(double_text(strtod(TEXTS[i], NULL)), TEXTS[i]);
}

TEST(a_double_survives_being_read_as_a_long_double)
{
    assert_string_equal(double_text(7.539057983085513e+31), "7.5390579830855135e+31");
    assert_string_equal(double_text(-4.925496638752519e-22), "-4.9254966387525195e-22");
    for (int64_t millionths = 1; millionths < 200000; millionths++) {
        double value = (double)(millionths * 7919) / 1e6;
        assert_true((double)strtold(double_text(value), NULL) == value);
    }
}

TEST(a_float_survives_being_read_as_a_double)
{
    float value = 7.038531e-26F;
    assert_true((float)strtod("7.038531e-26", NULL) != value);
    assert_true((float)strtod(number_text(KIND_FLOAT, 0, load32(&value)), NULL) == value);
}

TEST(timestamps_match_gmtime_and_read_back)
{
    uint64_t seed = 4;
    for (int round = 0; round < 20000; round++) {
        char wanted[80];
        struct tm parts;
        struct literal read;
        time_t seconds = random_number(&seed, 42);
        gmtime_r(&seconds, &parts);
        int year = parts.tm_year + 1900;
        snprintf(wanted, sizeof wanted, "%04d-%02d-%02d %02d:%02d:%02d.25%s", year > 0 ? year : 1 - year,
                 parts.tm_mon + 1, parts.tm_mday, parts.tm_hour, parts.tm_min, parts.tm_sec,
                 year > 0 ? "" : " BC");
        assert_string_equal(number_text(KIND_TIMESTAMP, 3, seconds * 1000 + 250), wanted);
        assert_true(literal_parse(&read, wanted, &(struct type){.kind = KIND_TIMESTAMP}));
        assert_string_equal(text_of(read.type, literal_datum(&read)), wanted);
        literal_free(&read);
    }
    assert_string_equal(number_text(KIND_TIMESTAMP, 3, INT64_MIN), "292275056-05-16 16:47:04.192 BC");
    assert_string_equal(number_text(KIND_TIMESTAMP, 9, INT64_MAX), "2262-04-11 23:47:16.854775807");
}

enum { RUN = 64 };

static size_t runs_in_slots;

static bool has_grid(void)
{
    return grid_is_usable((struct span){",", 1}, (struct span){"\n", 1});
}

static void check_slots(struct type type, const union value *values, size_t count)
{
    static char room[(RUN + 8) * SPELLED_SLOT_LIMIT];
    struct slot_form form;
    if (!has_grid() || !spell_slots(memset(room, '?', sizeof room), &type, values, count, &form))
        return;
    runs_in_slots++;
    for (size_t i = 0; i < count; i++) {
        char got[SPELLED_SLOT_LIMIT + 1] = "";
        for (size_t at = 0, size = 0; at < form.width; at++)
            size += (got[size] = room[i * form.size + form.start + at]) != '\0';
        assert_string_equal(got, text_of(type, (struct datum){.number = values[i].number}));
    }
}

static void check_run(struct type type, const union value *values)
{
    check_slots(type, values, RUN);
    check_slots(type, values, 1 + (uint64_t)values->number % RUN);
    static char room[RUN * 128];
    struct span spans[RUN];
    spell_numbers(room, &type, values, RUN, spans);
    for (size_t i = 0; i < RUN; i++) {
        const char *wanted = text_of(type, (struct datum){.number = values[i].number});
        if (spans[i].size != strlen(wanted) || memcmp(spans[i].data, wanted, spans[i].size) != 0)
            fail_msg("%.*s is not %s", (int)spans[i].size, spans[i].data, wanted);
    }
}

TEST(runs_of_numbers_are_spelled_as_single_ones)
{
    static const enum kind KINDS[] = {KIND_SIGNED, KIND_UNSIGNED, KIND_DECIMAL, KIND_TIMESTAMP};
    uint64_t seed = 5;
    for (size_t round = 0; round < 6000; round++) {
        union value values[RUN];
        struct type type = {.kind = KINDS[round % 4], .is_utc = random_below(&seed, 2)};
        size_t bits = 4 + random_below(&seed, 61);
        bool has_signs = !random_below(&seed, 3);
        type.scale = (uint16_t)(type.kind == KIND_DECIMAL ? random_below(&seed, 19) : 0);
        if (type.kind == KIND_TIMESTAMP)
            type.scale = (uint16_t)(3 + 3 * random_below(&seed, 3));
        for (size_t i = 0; i < RUN; i++) {
            int64_t number = random_number(&seed, bits);
            values[i].number = has_signs ? number : (int64_t)magnitude(number);
        }
        check_run(type, values);
    }
    assert_true(!has_grid() || runs_in_slots > 1000);
}

TEST(runs_of_round_doubles_are_spelled_as_single_ones)
{
    static const double ODD[] = {-0.0, 0.0, 1e-4, 9.9e-5, 1e11, 99999999999.9999, 0.1 + 0.2, NAN, -INFINITY};
    uint64_t seed = 6;
    for (size_t round = 0; round < 3000; round++) {
        union value values[RUN];
        size_t bits = 4 + random_below(&seed, 50), odd_at = random_below(&seed, 3 * RUN);
        double unit = (double)POWERS_OF_TEN[random_below(&seed, 8)];
        for (size_t i = 0; i < RUN; i++) {
            double real = i == odd_at ? ODD[round % (sizeof ODD / sizeof *ODD)]
                                      : (double)random_number(&seed, bits) / unit;
            values[i].number = (int64_t)load64(&real);
        }
        check_run((struct type){.kind = KIND_DOUBLE}, values);
    }
}

/* The vector code divides by reciprocals, each of which holds only for a range. */
TEST(runs_of_timestamps_are_right_on_every_day_and_second)
{
    for (int64_t first = 0; first < 2933000; first += RUN) {
        union value values[RUN];
        for (int64_t i = 0, day = first; i < RUN; i++, day++)
            values[i].number = (day * SECONDS_A_DAY + (day < SECONDS_A_DAY ? day : SECONDS_A_DAY - 1)) * 1000;
        check_run((struct type){.kind = KIND_TIMESTAMP, .scale = 3}, values);
        for (int64_t i = 0; i < RUN; i++)
            values[i].number = first + i;
        if (first % 50 == 0)
            check_run((struct type){.kind = KIND_DATE}, values);
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(integers_and_decimals_match_printf),
        cmocka_unit_test(wide_decimals_read_back),
        cmocka_unit_test(floats_are_the_shortest_that_read_back),
        cmocka_unit_test(floats_are_laid_out_as_the_database_does),
        cmocka_unit_test(a_double_survives_being_read_as_a_long_double),
        cmocka_unit_test(a_float_survives_being_read_as_a_double),
        cmocka_unit_test(timestamps_match_gmtime_and_read_back),
        cmocka_unit_test(runs_of_numbers_are_spelled_as_single_ones),
        cmocka_unit_test(runs_of_round_doubles_are_spelled_as_single_ones),
        cmocka_unit_test(runs_of_timestamps_are_right_on_every_day_and_second),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
