/* Text is converted straight into the reader's room. Where there is much of it, slices are first converted
 * on every core; one that then fits the room is copied, and any other is simply converted again. So errors,
 * and the count of bytes consumed, come from one place. */
#include "codec/recode.h"

#include "base/budget.h"
#include "base/buffer.h"
#include "base/memory.h"
#include "codec/encoding.h"

#include <errno.h>
#include <inttypes.h>
#include <stdatomic.h>
#include <string.h>

#define SLICE (16 * KIB)
#define FIRST_INPUT (64 * KIB)
#define INPUT_A_CORE (512 * KIB)
#define MOST_INPUT (8 * MIB)

enum { GROWTH = 3 }; /* of a byte in UTF-8, in all but a few encodings */

struct text_slice {
    size_t from, to;
    size_t made; /* at GROWTH * from in the output; 0 if it failed */
};

struct recoder {
    struct stream stream;
    struct text_encoding encoding;
    iconv_t forward, back;
    const char *name, *location;
    bool may_be_cut;
    bool is_starved, is_checked, was_ascii, has_ended;
    char mark[4]; /* the file's byte order mark */
    size_t mark_size;

    struct buffer input;
    size_t from; /* what is left of it */
    char *output;
    struct text_slice *slices;
    size_t slice_count, next_slice;
    atomic_size_t next_to_convert;
    struct charge charge;
};

bool encoding_check(const char *name, struct error *err)
{
    struct text_encoding encoding;
    return encoding_find(name, &encoding) || refuse(err, STATUS_BAD_REQUEST,
                                                    "bad option: encoding=%s is not one of the database's "
                                                    "that convert to UTF8, nor among those of iconv -l",
                                                    name);
}

static enum step fail_at(const struct recoder *self, uint64_t offset, const char *fault, struct error *err)
{
    error_set(err, STATUS_FAILED,
              "file %s is not valid %s: %s at byte %" PRIu64 "; check encoding=", self->location, self->name,
              fault, offset);
    return STEP_FAILED;
}

/* False if the mark is of the other byte order. */
static bool show_mark(const struct recoder *self, iconv_t converter)
{
    char bytes[8];
    struct room room = {bytes, sizeof bytes};
    return !self->mark_size || (!encoding_convert(&self->encoding, converter,
                                                  &(struct span){self->mark, self->mark_size}, &room) &&
                                memcmp(bytes, UTF8_MARK, sizeof bytes - room.size) == 0);
}

static bool convert_slices(void *context, size_t thread, struct error *err)
{
    struct recoder *self = context;
    iconv_t converter = converter_open("UTF-8", self->encoding.name);
    (void)thread, (void)err;
    show_mark(self, converter);
    encoding_settle_order(&self->encoding, converter);
    for (size_t i; (i = self->next_to_convert++) < self->slice_count;) {
        struct text_slice *slice = &self->slices[i];
        struct span in = {self->input.data + slice->from, slice->to - slice->from};
        struct room room = {self->output + GROWTH * slice->from, GROWTH * in.size};
        if (encoding_convert(&self->encoding, converter, &in, &room) ||
            !encoding_flush(&self->encoding, converter, &room))
            break;
        slice->made = GROWTH * (slice->to - slice->from) - room.size;
    }
    iconv_close(converter);
    return true;
}

/* What comes before the first start and after the last goes on from, or into, another input. */
static void convert_ahead(struct recoder *self)
{
    struct span text = {self->input.data, self->input.size};
    struct error unused;
    self->slice_count = self->next_slice = 0;
    self->next_to_convert = 0;
    if (!self->output || text.size < 4 * SLICE)
        return;
    size_t from = encoding_next_start(&self->encoding, text, self->from);
    for (size_t to; (to = encoding_next_start(&self->encoding, text, from + SLICE)) < text.size; from = to)
        self->slices[self->slice_count++] = (struct text_slice){from, to, 0};
    size_t width = MIN(usable_cores(), self->slice_count / 2);
    workers_for_each(width, width, convert_slices, self, &unused);
}

/* Each time that the input was full, so a small file takes little. */
static void widen(struct recoder *self)
{
    size_t size = 2 * self->input.capacity;
    if (!self->encoding.is_stateless || self->encoding.has_table || usable_cores() == 1 ||
        size > MIN(usable_cores() * INPUT_A_CORE, MOST_INPUT) ||
        !charge_try(&self->charge, (GROWTH + 1) * size))
        return;
    self->input.data = xrealloc(self->input.data, self->input.capacity = size);
    free(self->output);
    self->output = xmalloc(GROWTH * size);
    self->slices = xrealloc(self->slices, size / SLICE * sizeof *self->slices);
}

static enum step check_start(struct recoder *self, bool is_all, struct error *err)
{
    static const char *const MARKS[] = {"\xff\xfe\0\0", "\0\0\xfe\xff"};
    struct span start = {self->input.data, self->input.size};
    size_t unit = self->encoding.unit;
    enum step step = signature_check(start, self->encoding.name, self->location, err);
    if (step == STEP_FAILED || (step == STEP_WAIT && !is_all))
        return step == STEP_WAIT ? STEP_DONE : step;
    self->is_checked = true;
    if ((unit == 2 || unit == 4) && start.size >= unit &&
        (memcmp(start.data, MARKS[0], unit) == 0 || memcmp(start.data, MARKS[1] + 4 - unit, unit) == 0))
        memcpy(self->mark, start.data, self->mark_size = unit);
    if (!show_mark(self, self->forward))
        return fail_at(self, self->stream.consumed, "it has the mark of the other byte order", err);
    self->encoding.not_ascii = encoding_settle_order(&self->encoding, self->forward);
    self->stream.consumed = self->from = self->mark_size;
    return STEP_DONE;
}

static enum step refill(struct recoder *self, struct wait *wait, struct error *err)
{
    struct buffer *input = &self->input;
    if (input->capacity - input->size < STREAM_MIN_ROOM)
        widen(self);
    memmove(input->data, input->data + self->from, input->size -= self->from);
    self->from = 0;
    size_t before = input->size;
    struct room room = {input->data + before, input->capacity - before};
    enum step step = STEP_DONE;
    while (step == STEP_DONE && room.size >= STREAM_MIN_ROOM)
        step = self->stream.inner->ops->read(self->stream.inner, &room, wait, err);
    input->size = input->capacity - room.size;
    self->has_ended = step == STEP_END;
    if (step == STEP_FAILED || (step == STEP_WAIT && input->size == before))
        return step;
    if (!self->is_checked && check_start(self, self->has_ended, err) == STEP_FAILED)
        return STEP_FAILED;
    self->is_starved = !self->is_checked;
    self->was_ascii =
        self->encoding.keeps_ascii && ascii_size((struct span){input->data, input->size}) == input->size;
    if (self->is_checked && !self->was_ascii)
        convert_ahead(self);
    return STEP_DONE;
}

/* While there is nothing to convert, the text is read into the room itself. */
static enum step read_ascii(struct recoder *self, struct room *room, struct wait *wait, struct error *err)
{
    struct room rest = {room->data, MIN(room->size, self->input.capacity)};
    enum step step = self->stream.inner->ops->read(self->stream.inner, &rest, wait, err);
    size_t got = (size_t)(rest.data - room->data), plain = ascii_size((struct span){room->data, got});
    memcpy(self->input.data, room->data + plain, self->input.size = got - plain);
    self->from = 0;
    self->was_ascii = self->is_starved = plain == got;
    self->has_ended = step == STEP_END;
    self->stream.consumed += plain;
    room_advance(room, plain);
    return step == STEP_FAILED || plain == got ? step : STEP_DONE;
}

static enum step finish(struct recoder *self, struct room *room, struct error *err)
{
    if (self->from < self->input.size && !self->may_be_cut)
        return fail_at(self, self->stream.consumed, "it ends inside a character", err);
    encoding_flush(&self->encoding, self->forward, room);
    return STEP_END;
}

static void consume(struct recoder *self, size_t size)
{
    self->from += size;
    self->stream.consumed += size;
}

static enum step read_recoded(struct stream *stream, struct room *room, struct wait *wait, struct error *err)
{
    struct recoder *self = (struct recoder *)stream;
    if (self->is_starved && self->has_ended)
        return finish(self, room, err);
    if (self->is_starved)
        return self->was_ascii && self->is_checked ? read_ascii(self, room, wait, err)
                                                   : refill(self, wait, err);
    const struct text_slice *slice =
        self->next_slice < self->slice_count ? &self->slices[self->next_slice] : NULL;
    bool is_at_slice = slice && self->from == slice->from;
    if (is_at_slice && slice->made && encoding_flush(&self->encoding, self->forward, room) &&
        slice->made <= room->size) {
        memcpy(room->data, self->output + GROWTH * slice->from, slice->made);
        room_advance(room, slice->made);
        consume(self, slice->to - slice->from);
        self->next_slice++;
        return STEP_DONE;
    }
    size_t end = !slice ? self->input.size : self->from < slice->from ? slice->from : slice->to;
    struct span in = {self->input.data + self->from, end - self->from};
    int fault = encoding_convert(&self->encoding, self->forward, &in, room);
    consume(self, end - self->from - in.size);
    if (fault == EILSEQ || (fault == EINVAL && slice))
        return fail_at(self, self->stream.consumed, "no such character", err);
    self->next_slice += slice && self->from == slice->to;
    self->is_starved = !slice && fault != E2BIG;
    return STEP_DONE;
}

bool recode_takes_ranges(const struct stream *stream)
{
    return ((const struct recoder *)stream)->encoding.has_table;
}

bool recode_range(const struct stream *stream, uint64_t offset, struct buffer *bytes, size_t start,
                  struct error *err)
{
    const struct recoder *self = (const struct recoder *)stream;
    struct span in = {bytes->data + start, bytes->size - start};
    if (!offset && signature_check(in, self->encoding.name, self->location, err) == STEP_FAILED)
        return false;
    if (self->encoding.keeps_ascii && ascii_size(in) == in.size)
        return true;
    size_t most = start + BYTE_TABLE_GROWTH * in.size + 1;
    char *text = xmalloc(most);
    struct room room = {text + start, most - start};
    if (byte_table_convert(&self->encoding.table, &in, &room)) {
        fail_at(self, offset + bytes->size - start - in.size, "no such character", err);
        free(text);
        return false;
    }
    buffer_free(bytes);
    *bytes = (struct buffer){xrealloc(text, most - room.size + 1), most - room.size, most - room.size + 1};
    return true;
}

uint64_t recode_original_size(struct stream *stream, struct span converted)
{
    struct recoder *self = (struct recoder *)stream;
    if (self->encoding.keeps_ascii && ascii_size(converted) == converted.size)
        return converted.size;
    char *in = (char *)converted.data, scratch[16 * KIB];
    uint64_t size = 0;
    for (bool more = true; more;) {
        struct room room = {scratch, sizeof scratch};
        more = iconv(self->back, &in, &converted.size, &room.data, &room.size) == SIZE_MAX && errno == E2BIG;
        size += sizeof scratch - room.size;
    }
    return size + converted.size;
}

static void close_recoder(struct stream *stream)
{
    struct recoder *self = (struct recoder *)stream;
    iconv_close(self->forward);
    iconv_close(self->back);
    buffer_free(&self->input);
    free(self->output);
    free(self->slices);
    charge_set(&self->charge, 0);
    free(self);
}

struct stream *recode_stream(const char *encoding, struct stream *text, const char *location, bool may_be_cut)
{
    static const struct stream_ops OPS = {read_recoded, close_recoder};
    struct recoder *self = NEW(struct recoder);
    for (unsigned tries = 0; !encoding_find(encoding, &self->encoding); tries++)
        await_memory(tries);
    self->stream = (struct stream){.ops = &OPS, .inner = text};
    self->forward = converter_open("UTF-8", self->encoding.name);
    self->back = converter_open(self->encoding.name, "UTF-8");
    self->name = encoding;
    self->location = location;
    self->may_be_cut = may_be_cut;
    self->is_starved = true;
    self->input = (struct buffer){xmalloc(FIRST_INPUT), 0, FIRST_INPUT};
    recode_original_size(&self->stream, (struct span){"a", 1}); /* gets any byte order mark out of the way */
    return &self->stream;
}
