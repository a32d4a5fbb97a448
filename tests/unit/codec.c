/* Codecs fed in scraps, and cut or damaged at every byte. */
#include "check.h"

#include "base/memory.h"
#include "codec/bzip2_fast.h"
#include "codec/codec.h"
#include "codec/encoding.h"
#include "codec/recode.h"

#include <bzlib.h>
#include <errno.h>
#include <iconv.h>
#include <lzma.h>

static const char *const SUFFIXES[] = {".gz", ".bz2", ".zst", ".xz", ".lz4"};

/* Gives a few bytes at a time, and sometimes none. */
struct trickle {
    struct stream stream;
    struct span left;
    uint64_t seed;
};

static enum step read_trickle(struct stream *stream, struct room *room, struct wait *wait, struct error *err)
{
    struct trickle *self = (struct trickle *)stream;
    size_t wanted = random_below(&self->seed, 9), size = MIN(MIN(wanted, room->size), self->left.size);
    (void)wait;
    (void)err;
    if (!size)
        return self->left.size ? STEP_WAIT : STEP_END;
    memcpy(room->data, self->left.data, size);
    room_advance(room, size);
    self->left = (struct span){self->left.data + size, self->left.size - size};
    return STEP_DONE;
}

static void close_trickle(struct stream *stream)
{
    free(stream);
}

static struct stream *trickle(const char *data, size_t size)
{
    static const struct stream_ops OPS = {read_trickle, close_trickle};
    struct trickle *self = NEW(struct trickle);
    *self = (struct trickle){{.ops = &OPS}, {data, size}, size};
    return &self->stream;
}

static bool drain(struct stream *stream, struct buffer *out, struct error *err)
{
    enum step step = STEP_DONE;
    for (out->size = 0; step == STEP_DONE || step == STEP_WAIT;) {
        struct wait wait;
        struct room room = {buffer_reserve(out, 40), 40};
        step = stream->ops->read(stream, &room, &wait, err);
        out->size += 40 - room.size;
    }
    stream_close(stream);
    return step == STEP_END;
}

static struct buffer sample(int rows)
{
    struct buffer text = {0};
    for (int i = 0; i < rows; i++)
        buffer_printf(&text, "%d,row %d\n", i, i * i);
    return text;
}

TEST(every_stream_of_a_file_is_read)
{
    struct buffer text = sample(2000), packed = {0}, got = {0};
    struct error err;
    for (size_t i = 0; i < COUNT_OF(SUFFIXES); i++) {
        const struct codec *codec = codec_for(SUFFIXES[i]);
        packed.size = 0;
        codec->pack((struct span){text.data, 1000}, &packed);
        codec->pack((struct span){"", 0}, &packed);
        codec->pack((struct span){text.data + 1000, text.size - 1000}, &packed);
        assert_true(drain(unpack_stream(codec, trickle(packed.data, packed.size), "f", false), &got, &err));
        assert_int_equal(got.size, text.size);
        assert_memory_equal(got.data, text.data, text.size);
    }
    buffer_free(&text);
    buffer_free(&packed);
    buffer_free(&got);
}

TEST(cut_or_damaged_file_never_gives_other_rows)
{
    struct buffer text = sample(20), packed = {0}, got = {0};
    struct error err;
    for (size_t i = 0; i < COUNT_OF(SUFFIXES); i++) {
        const struct codec *codec = codec_for(SUFFIXES[i]);
        packed.size = 0;
        codec->pack((struct span){text.data, text.size}, &packed);
        for (size_t at = 0; at < packed.size; at++) {
            assert_false(
                drain(unpack_stream(codec, trickle(packed.data, at), "the-file", false), &got, &err));
            assert_non_null(strstr(err.text, "the-file"));
            packed.data[at] ^= 0x10;
            if (drain(unpack_stream(codec, trickle(packed.data, packed.size), "f", false), &got, &err))
                assert_string_equal(buffer_text(&got), buffer_text(&text));
            packed.data[at] ^= 0x10;
        }
    }
    buffer_free(&text);
    buffer_free(&packed);
    buffer_free(&got);
}

TEST(characters_split_between_reads_are_converted)
{
    static const char UTF16[] = "\xff\xfe\xe9\0=\xd8\0\xde\n\0\xe9\0=\xd8\0\xde";
    struct buffer got = {0};
    struct error err;
    assert_true(drain(recode_stream("UTF-16", trickle(UTF16, sizeof UTF16 - 1), "f", false), &got, &err));
    assert_string_equal(buffer_text(&got), "\xc3\xa9\xf0\x9f\x98\x80\n\xc3\xa9\xf0\x9f\x98\x80");
    assert_false(drain(recode_stream("UTF-16", trickle(UTF16, sizeof UTF16 - 2), "f", false), &got, &err));
    buffer_free(&got);
}

/* Gives all that there is room for, as a file does. */
static enum step read_at_once(struct stream *stream, struct room *room, struct wait *wait, struct error *err)
{
    struct trickle *self = (struct trickle *)stream;
    size_t size = MIN(room->size, self->left.size);
    (void)wait, (void)err;
    memcpy(room->data, self->left.data, size);
    room_advance(room, size);
    self->left = (struct span){self->left.data + size, self->left.size - size};
    return size ? STEP_DONE : STEP_END;
}

static struct stream *at_once(const char *data, size_t size)
{
    static const struct stream_ops OPS = {read_at_once, close_trickle};
    struct stream *stream = trickle(data, size);
    stream->ops = &OPS;
    return stream;
}

static void assert_same(const struct buffer *got, const struct buffer *wanted)
{
    assert_int_equal(got->size, wanted->size);
    assert_memory_equal(got->data, wanted->data, got->size);
}

/* One stream of four blocks. With this alphabet the map of the bytes in use spells the mark of a block. */
static struct buffer bzip2_blocks(bool has_false_marks, struct buffer *text)
{
    static const char FALSE_MARK[] =
        "\x22\x23\x27\x29\x2f\x31\x33\x34\x37\x3a\x3d\x3e\x41\x43\x46\x47\x49\x4b\x4c\x4f";
    uint64_t seed = 1;
    for (char last = 0; text->size < 350000;) {
        const char *alphabet = has_false_marks && text->size > 50000 ? FALSE_MARK : "0123456789,\n";
        char next = alphabet[random_below(&seed, strlen(alphabet))];
        if (next != last)
            buffer_append(text, &next, 1);
        last = next;
    }
    struct buffer packed = {0};
    unsigned size = (unsigned)text->size;
    assert_int_equal(
        BZ2_bzBuffToBuffCompress(buffer_reserve(&packed, size), &size, text->data, size, 1, 0, 0), BZ_OK);
    packed.size = size;
    return packed;
}

TEST(blocks_of_bzip2_are_found_even_among_false_marks)
{
    for (int has_false_marks = 0; has_false_marks < 2; has_false_marks++) {
        struct buffer text = {0}, got = {0}, packed = bzip2_blocks(has_false_marks, &text);
        struct error err;
        assert_true(drain(unpack_stream(codec_for(".bz2"), at_once(packed.data, packed.size), "f", false),
                          &got, &err));
        assert_same(&got, &text);
        buffer_free(&text);
        buffer_free(&packed);
        buffer_free(&got);
    }
}

/* Runs of every length, rare bytes that get long codes, and texts that repeat themselves. */
static struct buffer awkward_text(uint64_t *seed, size_t size)
{
    struct buffer text = {0};
    size_t longest_run = (size_t[]){1, 6, 600}[random_below(seed, 3)], kinds = 1 + random_below(seed, 256);
    size_t period = random_below(seed, 3) ? size : 1 + random_below(seed, 3000);
    while (text.size < MIN(period, size)) {
        size_t run = 1 + random_below(seed, longest_run);
        memset(buffer_reserve(&text, run), (int)(random_below(seed, kinds) >> random_below(seed, 8)), run);
        text.size += run;
    }
    for (period = text.size; text.size + period <= size; text.size += period) {
        char *end = buffer_reserve(&text, period);
        memcpy(end, text.data, period);
    }
    return text;
}

static bool unpack_one_block(struct span packed, size_t step, struct buffer *got)
{
    struct bzip2_block block = {0};
    enum unpacked result = bzip2_block_open(&packed, &block) ? UNPACKED_SOME : UNPACKED_DAMAGE;
    for (got->size = 0; result == UNPACKED_SOME;) {
        struct room room = {buffer_reserve(got, step), step};
        result = bzip2_block_read(&block, &room);
        got->size += step - room.size;
    }
    bzip2_block_close(&block);
    return result == UNPACKED_ALL && !packed.size;
}

TEST(the_fast_bzip2_takes_every_sound_block_and_gives_no_other_text)
{
    for (uint64_t round = 0; round < 150; round++) {
        uint64_t seed = round;
        struct buffer text = awkward_text(&seed, 1 + random_below(&seed, round % 3 ? 300 : 70000));
        struct buffer packed = {0}, got = {0};
        codec_for(".bz2")->pack((struct span){text.data, text.size}, &packed);
        assert_true(
            unpack_one_block((struct span){packed.data, packed.size}, 16 + random_below(&seed, 9000), &got));
        assert_same(&got, &text);
        assert_false(unpack_one_block((struct span){packed.data, packed.size - 1}, 5000, &got));
        for (int flips = 0; flips < 10; flips++) {
            char *byte = packed.data + random_below(&seed, packed.size), sound = *byte;
            *byte = (char)(sound ^ 1 << random_below(&seed, 8));
            if (unpack_one_block((struct span){packed.data, packed.size}, 5000, &got))
                assert_same(&got, &text);
            *byte = sound;
        }
        buffer_free(&text);
        buffer_free(&packed);
        buffer_free(&got);
    }
}

TEST(a_fault_among_blocks_of_bzip2_is_named)
{
    struct buffer text = {0}, got = {0}, packed = bzip2_blocks(false, &text);
    const struct codec *codec = codec_for(".bz2");
    const size_t places[] = {100, packed.size / 2, packed.size - 100, packed.size - 8, packed.size - 2};
    struct error err;
    for (size_t i = 0; i < COUNT_OF(places); i++) {
        assert_false(drain(unpack_stream(codec, at_once(packed.data, places[i]), "f", false), &got, &err));
        assert_non_null(strstr(err.text, "is cut short"));
        packed.data[places[i]] ^= 1;
        assert_false(drain(unpack_stream(codec, at_once(packed.data, packed.size), "f", false), &got, &err));
        packed.data[places[i]] ^= 1;
    }
    assert_true(drain(unpack_stream(codec, at_once(packed.data, packed.size - 100), "f", true), &got, &err));
    assert_true(got.size > text.size / 2 && memcmp(got.data, text.data, got.size) == 0);
    buffer_free(&text);
    buffer_free(&packed);
    buffer_free(&got);
}

TEST(blocks_of_xz_are_read_whole_or_refused)
{
    struct buffer text = sample(1500), packed = {0}, got = {0};
    struct error err;
    lzma_stream encoder = LZMA_STREAM_INIT;
    assert_int_equal(lzma_stream_encoder_mt(
                         &encoder, &(lzma_mt){.threads = 1, .block_size = 4096, .check = LZMA_CHECK_CRC64}),
                     LZMA_OK);
    encoder.next_in = (uint8_t *)text.data;
    encoder.avail_in = encoder.avail_out = text.size;
    encoder.next_out = (uint8_t *)buffer_reserve(&packed, text.size);
    assert_int_equal(lzma_code(&encoder, LZMA_FINISH), LZMA_STREAM_END);
    packed.size = encoder.total_out;
    lzma_end(&encoder);
    const struct codec *codec = codec_for(".xz");
    assert_true(drain(unpack_stream(codec, at_once(packed.data, packed.size), "f", false), &got, &err));
    assert_same(&got, &text);
    for (size_t at = 0; at < packed.size; at += at + 150 < packed.size ? 97 : 1) {
        assert_false(drain(unpack_stream(codec, at_once(packed.data, at), "f", false), &got, &err));
        packed.data[at] ^= 0x10;
        assert_false(drain(unpack_stream(codec, at_once(packed.data, packed.size), "f", false), &got, &err));
        packed.data[at] ^= 0x10;
    }
    buffer_free(&text);
    buffer_free(&packed);
    buffer_free(&got);
}

static struct buffer converted(const char *to, const char *from, struct buffer text)
{
    struct buffer out = {0};
    iconv_t converter = iconv_open(to, from);
    struct room room = {buffer_reserve(&out, 4 * text.size + 8), 4 * text.size + 8};
    assert_int_equal(iconv(converter, &text.data, &text.size, &room.data, &room.size), 0);
    iconv(converter, NULL, NULL, &room.data, &room.size);
    iconv_close(converter);
    out.size = (size_t)(room.data - out.data);
    return out;
}

/* In rooms of any size, checking that `consumed` keeps in step. */
static bool drain_recoded(struct stream *stream, struct buffer *out, bool is_stateless, uint64_t first,
                          struct error *err)
{
    enum step step = STEP_DONE;
    for (uint64_t seed = 1, original = first; step == STEP_DONE;) {
        struct wait wait;
        size_t size = STREAM_MIN_ROOM + random_below(&seed, (size_t)1 << random_below(&seed, 18));
        struct room room = {buffer_reserve(out, size), size};
        step = stream->ops->read(stream, &room, &wait, err);
        original += recode_original_size(stream, (struct span){out->data + out->size, size - room.size});
        out->size += size - room.size;
        assert_true(!is_stateless || !out->size || original == stream->consumed);
    }
    stream_close(stream);
    return step == STEP_END;
}

TEST(long_text_converts_as_in_one_call)
{
    static const struct {
        const char *name, *words[3];
        bool is_plain; /* no state, and no letter held back */
        uint64_t mark;
    } CASES[] = {{"CP1252", {"é", "€", "\\"}, true, 0},
                 {"CP932", {"表", "ｱ", "\\"}, true, 0},
                 {"GB18030", {"😀", "中", "ß"}, true, 0},
                 {"UTF-16", {"😀", "\xef\xbb\xbf", "ਊ"}, true, 2},
                 {"UTF-32BE", {"😀", "é", "x"}, true, 0},
                 {"IBM037", {"é", "x", "["}, true, 0},
                 {"ISO-2022-JP", {"表", "あ", "x"}, false, 0},
                 {"UTF-7", {"表", "+", "é"}, false, 0},
                 {"UTF-16BE", {"😀", "\xef\xbb\xbf", "\xe6\x84\x80"}, true, 0},
                 {"UTF-16LE", {"\xef\xbf\xbe", "é", "\xe6\x84\x80"}, true, 0},
                 {"CP1255", {"ש", "ל", "x"}, false, 0}};
    for (size_t i = 0; i < COUNT_OF(CASES); i++) {
        struct buffer text = {0}, got = {0};
        struct error err;
        buffer_printf(&text, "start");
        for (uint64_t seed = i + 1; text.size < 700000;) {
            bool is_plain = text.size < 150000 || random_below(&seed, 4) == 0;
            buffer_printf(&text, "%s",
                          is_plain ? "12345,some text that is plain\n"
                                   : CASES[i].words[random_below(&seed, 3)]);
        }
        struct buffer saved = converted(CASES[i].name, "UTF-8", text);
        struct stream *stream = recode_stream(CASES[i].name, at_once(saved.data, saved.size), "f", false);
        assert_true(drain_recoded(stream, &got, CASES[i].is_plain, CASES[i].mark, &err));
        assert_same(&got, &text);
        buffer_free(&text);
        buffer_free(&saved);
        buffer_free(&got);
    }
}

/* On random bytes, so that neighbours which iconv would treat differently show up. */
static void check_table(const struct text_encoding *encoding, byte_table_function *convert, uint64_t seed)
{
    char text[700], wanted[3 * sizeof text];
    size_t size = random_below(&seed, sizeof text), room_size = random_below(&seed, sizeof wanted);
    for (size_t i = 0; i < size; i++) {
        do
            text[i] = (char)random_below(&seed, i / 100 % 2 ? 128 : 256);
        while (!encoding->table.each[(uint8_t)text[i]].size && random_below(&seed, 30));
    }
    iconv_t converter = converter_open("UTF-8", encoding->name);
    struct span in = {text, size}, own_in = in;
    char *got = xmalloc(room_size + 1);
    struct room room = {wanted, room_size}, own_room = {got, room_size};
    int fault = iconv(converter, (char **)&in.data, &in.size, &room.data, &room.size) == SIZE_MAX ? errno : 0;
    int own_fault = convert(&encoding->table, &own_in, &own_room);
    assert_true(own_fault == fault || (fault && own_fault && room.size < 3));
    assert_int_equal(own_in.size, in.size);
    assert_int_equal(own_room.size, room.size);
    assert_memory_equal(got, wanted, room_size - room.size);
    iconv_close(converter);
    free(got);
}

TEST(a_table_of_bytes_converts_as_iconv_does)
{
    static const char *const TABLED[] = {"WIN1252", "LATIN1", "WIN1251", "KOI8R",     "WIN874",
                                         "WIN1256", "IBM037", "CP437",   "MACINTOSH", "ASCII"};
    static const char *const OTHERS[] = {"WIN1255", "CP1258", "TCVN5712-1", "TSCII",  "SJIS",
                                         "IBM930",  "UTF8",   "UTF-7",      "UTF-16", "ISO_6937"};
    struct text_encoding encoding;
    for (size_t i = 0; i < COUNT_OF(TABLED); i++) {
        assert_true(encoding_find(TABLED[i], &encoding) && encoding.has_table);
        for (uint64_t seed = 0; seed < 400; seed++)
            check_table(&encoding, seed % 2 ? byte_table_convert : byte_table_convert_baseline, seed);
    }
    for (size_t i = 0; i < COUNT_OF(OTHERS); i++)
        assert_true(encoding_find(OTHERS[i], &encoding) && !encoding.has_table);
}

/* Random characters of any length, and in every other round a random byte among them. */
static struct buffer random_characters(const char *name, uint64_t seed)
{
    struct buffer text = {0};
    iconv_t converter = converter_open("UTF-8", name);
    for (size_t spoiled = seed % 2 ? random_below(&seed, 600) : SIZE_MAX; text.size < 600;) {
        char bytes[4], made[32], *at = bytes;
        size_t size = 1 + random_below(&seed, 4), left = size;
        struct room room = {made, sizeof made};
        for (size_t i = 0; i < size; i++)
            bytes[i] = (char)(text.size / 100 % 3 ? random_below(&seed, 256) : random_below(&seed, 128));
        bool is_sound = iconv(converter, &at, &left, &room.data, &room.size) != SIZE_MAX;
        buffer_append(&text, bytes, is_sound ? size : text.size > spoiled);
        spoiled = !is_sound && text.size > spoiled ? SIZE_MAX : spoiled;
    }
    iconv_close(converter);
    return text;
}

TEST(a_table_of_pairs_converts_as_iconv_does)
{
    static const char *const NAMES[] = {"GBK", "GB18030",    "SJIS",         "EUC_JP",
                                        "UHC", "BIG5-HKSCS", "EUC_JIS_2004", "UTF8"};
    for (uint64_t seed = 0; seed < 200 * COUNT_OF(NAMES); seed++) {
        struct text_encoding encoding;
        assert_true(encoding_find(NAMES[seed / 200], &encoding) && encoding.pairs);
        struct buffer text = random_characters(encoding.name, seed);
        char wanted[4000], got[sizeof wanted];
        struct span in = {text.data, text.size}, own_in = in;
        struct room room = {wanted, sizeof wanted}, own_room = {got, sizeof got};
        iconv_t converter = converter_open("UTF-8", encoding.name);
        int fault =
            iconv(converter, (char **)&in.data, &in.size, &room.data, &room.size) == SIZE_MAX ? errno : 0;
        iconv(converter, NULL, NULL, &room.data, &room.size);
        assert_int_equal(encoding_convert(&encoding, converter, &own_in, &own_room), fault);
        assert_int_equal(own_in.size, in.size);
        assert_int_equal(own_room.size, room.size);
        assert_memory_equal(got, wanted, sizeof wanted - room.size);
        iconv_close(converter);
        buffer_free(&text);
    }
}

TEST(a_bad_byte_far_on_is_named_by_its_offset)
{
    struct buffer text = {0}, got = {0};
    struct error err;
    while (text.size < 900000)
        buffer_printf(&text, "caf\xe9,1\n");
    text.data[700001] = '\x81';
    assert_false(drain_recoded(recode_stream("WIN1252", at_once(text.data, text.size), "f", false), &got,
                               true, 0, &err));
    assert_non_null(strstr(err.text, "not valid WIN1252: no such character at byte 700001"));
    buffer_free(&text);
    buffer_free(&got);
}

TEST(half_a_pair_in_utf16_is_a_fault_wherever_it_lies)
{
    for (size_t at = 100; at < 200; at += 2) {
        char text[400] = {0}, wanted[40];
        struct buffer got = {0};
        struct error err;
        for (size_t i = 0; i < sizeof text; i += 2)
            text[i] = 'a';
        text[at + 1] = '\xd8';
        assert_false(drain(recode_stream("UTF-16LE", at_once(text, sizeof text), "f", false), &got, &err));
        snprintf(wanted, sizeof wanted, "no such character at byte %zu;", at);
        assert_non_null(strstr(err.text, wanted));
        buffer_free(&got);
    }
}

TEST(names_mean_what_they_mean_to_the_database)
{
    static const char *const CASES[][3] = {{"sjis", "\x95\\\\~\x87\x40", "表\\~①"},
                                           {"Shift_JIS_2004", "\x95\\\\~\xb1\\", "表\\~ｱ\\"},
                                           {"JOHAB", "\x88\x61\\", "가\\"},
                                           {"WIN1258", "a\xec\xe2\xf2", "a\xcc\x81\xc3\xa2\xcc\xa3"},
                                           {"WIN1255", "\xf9\xd1", "\xd7\xa9\xd7\x81"},
                                           {"ISO_8859_5", "\xb0", "А"},
                                           {"LATIN9", "\xa4", "€"}};
    struct buffer got = {0};
    struct error err;
    for (size_t i = 0; i < COUNT_OF(CASES); i++) {
        assert_true(drain(recode_stream(CASES[i][0], trickle(CASES[i][1], strlen(CASES[i][1])), "f", false),
                          &got, &err));
        assert_string_equal(buffer_text(&got), CASES[i][2]);
    }
    assert_false(encoding_check("LATIN1//IGNORE", &err));
    assert_false(drain(recode_stream("UTF-16LE", trickle("\xfe\xff\0a", 4), "f", false), &got, &err));
    buffer_free(&got);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(every_stream_of_a_file_is_read),
        cmocka_unit_test(cut_or_damaged_file_never_gives_other_rows),
        cmocka_unit_test(characters_split_between_reads_are_converted),
        cmocka_unit_test(blocks_of_bzip2_are_found_even_among_false_marks),
        cmocka_unit_test(the_fast_bzip2_takes_every_sound_block_and_gives_no_other_text),
        cmocka_unit_test(a_fault_among_blocks_of_bzip2_is_named),
        cmocka_unit_test(blocks_of_xz_are_read_whole_or_refused),
        cmocka_unit_test(long_text_converts_as_in_one_call),
        cmocka_unit_test(a_table_of_bytes_converts_as_iconv_does),
        cmocka_unit_test(a_table_of_pairs_converts_as_iconv_does),
        cmocka_unit_test(a_bad_byte_far_on_is_named_by_its_offset),
        cmocka_unit_test(half_a_pair_in_utf16_is_a_fault_wherever_it_lies),
        cmocka_unit_test(names_mean_what_they_mean_to_the_database),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
