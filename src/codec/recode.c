#include "codec/recode.h"

#include "base/memory.h"

#include <errno.h>
#include <iconv.h>
#include <inttypes.h>
#include <string.h>

struct recoder {
    struct stream stream;
    iconv_t forward, back;
    const char *encoding, *location;
    bool may_be_cut;
    bool starved, checked;
    size_t from, to; /* what is left of the input */
    char input[128 * KIB];
};

static bool is_open(iconv_t converter)
{
    return (intptr_t)converter != -1;
}

/* iconv takes //IGNORE and //TRANSLIT, which would change text in silence. */
bool encoding_check(const char *encoding, struct error *err)
{
    iconv_t converter = iconv_open("UTF-8", encoding);
    if (is_open(converter))
        iconv_close(converter);
    return (is_open(converter) && !strchr(encoding, '/')) ||
           refuse(err, STATUS_BAD_REQUEST, "bad option: encoding=%s is not among those of iconv -l",
                  encoding);
}

static enum step fail_at_input(const struct recoder *self, const char *fault, struct error *err)
{
    error_set(err, STATUS_FAILED,
              "file %s is not valid %s: %s at byte %" PRIu64 "; check encoding=", self->location,
              self->encoding, fault, self->stream.consumed);
    return STEP_FAILED;
}

static enum step refill(struct recoder *self, struct wait *wait, struct error *err)
{
    memmove(self->input, self->input + self->from, self->to -= self->from);
    self->from = 0;
    struct room room = {self->input + self->to, sizeof self->input - self->to};
    enum step step = self->stream.inner->ops->read(self->stream.inner, &room, wait, err);
    self->to = sizeof self->input - room.size;
    if (step == STEP_END && self->to && !self->checked) {
        self->checked = true; /* too short for any signature */
        step = STEP_DONE;
    }
    if (step == STEP_END && self->to && !self->may_be_cut)
        return fail_at_input(self, "it ends inside a character", err);
    if (step == STEP_DONE && !self->checked) {
        step = signature_check((struct span){self->input, self->to}, self->encoding, self->location, err);
        self->checked = step == STEP_DONE;
        step = step == STEP_WAIT ? STEP_DONE : step;
    }
    self->starved = step != STEP_DONE || !self->checked;
    return step;
}

static enum step read_recoded(struct stream *stream, struct room *room, struct wait *wait, struct error *err)
{
    struct recoder *self = (struct recoder *)stream;
    if (self->starved) {
        enum step step = refill(self, wait, err);
        if (step == STEP_END) /* some encodings hold back a letter in case an accent follows */
            iconv(self->forward, NULL, NULL, &room->data, &room->size);
        return step;
    }
    char *in = self->input + self->from;
    size_t left = self->to - self->from;
    int fault = iconv(self->forward, &in, &left, &room->data, &room->size) == SIZE_MAX ? errno : 0;
    stream->consumed += self->to - left - self->from;
    self->from = self->to - left;
    self->starved = fault != E2BIG;
    return fault == EILSEQ ? fail_at_input(self, "no such character", err) : STEP_DONE;
}

uint64_t recode_original_size(struct stream *stream, struct span converted)
{
    struct recoder *self = (struct recoder *)stream;
    char *in = (char *)converted.data, scratch[16 * KIB];
    uint64_t size = 0;
    for (bool more = is_open(self->back); more;) {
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
    if (is_open(self->back))
        iconv_close(self->back);
    free(self);
}

struct stream *recode_stream(const char *encoding, struct stream *text, const char *location, bool may_be_cut)
{
    static const struct stream_ops OPS = {read_recoded, close_recoder};
    struct recoder *self = NEW(struct recoder);
    self->stream = (struct stream){.ops = &OPS, .inner = text};
    self->forward = iconv_open("UTF-8", encoding);
    self->back = iconv_open(encoding, "UTF-8");
    allocated(is_open(self->forward) ? self : NULL);
    self->encoding = encoding;
    self->location = location;
    self->may_be_cut = may_be_cut;
    self->starved = true;
    recode_original_size(&self->stream, (struct span){"a", 1}); /* gets any byte order mark out of the way */
    return &self->stream;
}
