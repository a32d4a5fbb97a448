/* Codecs fed in scraps, and cut or damaged at every byte. */
#include "check.h"

#include "base/memory.h"
#include "codec/codec.h"
#include "codec/recode.h"

static const char *const SUFFIXES[] = {".gz", ".bz2", ".zst", ".xz"};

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

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(every_stream_of_a_file_is_read),
        cmocka_unit_test(cut_or_damaged_file_never_gives_other_rows),
        cmocka_unit_test(characters_split_between_reads_are_converted),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
