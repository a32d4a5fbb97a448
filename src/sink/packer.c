#include "sink/packer.h"

#include "base/budget.h"
#include "base/memory.h"

#define LEAST_CHUNK_SIZE (64 * KIB)
/* With only one each, the cores would often wait for the slowest. */
enum { CHUNKS_A_CORE = 3, WIDTH_LIMIT = 64 };

struct packer_chunk {
    struct job job;
    struct packer *packer;
    struct account *account;
    struct buffer plain, packed; /* the job's, from its submission until is_packed */
    bool is_packed;
};

/* The chunks are a ring: one is filled while workers pack those before it. */
struct packer {
    struct sink sink;
    const struct codec *codec;
    struct sink *next;
    const char *location;
    struct charge charge;
    size_t chunk_size, width; /* it uses this many chunks; 0 while it rests */
    size_t submitted, written;
    size_t plain_size; /* of what is not yet written */

    pthread_mutex_t lock; /* for is_packed */
    pthread_cond_t packed;
    struct packer_chunk chunks[WIDTH_LIMIT];
};

/* A codec's memory goes with the size of what it packs, so a tight budget costs a little compression. */
static bool take_memory(struct packer *self, struct error *err)
{
    const struct codec *codec = self->codec;
    size_t factor = 3 + codec->pack_memory / codec->pack_size;
    self->chunk_size = MIN(codec->pack_size, MAX(budget_share() / factor, LEAST_CHUNK_SIZE));
    size_t each = factor * self->chunk_size,
           most = MIN(MIN(CHUNKS_A_CORE * usable_cores(), (size_t)WIDTH_LIMIT), budget_share() / each);
    if (!charge_need(&self->charge, each, self->location, err))
        return false;
    for (self->width = 1; self->width < most && charge_try(&self->charge, (self->width + 1) * each);)
        self->width++;
    return true;
}

static void pack(struct job *job)
{
    struct packer_chunk *chunk = CONTAINER_OF(job, struct packer_chunk, job);
    struct packer *self = chunk->packer;
    struct account *previous = account_enter(chunk->account);
    self->codec->pack((struct span){chunk->plain.data, chunk->plain.size}, &chunk->packed);
    account_leave(previous);
    pthread_mutex_lock(&self->lock);
    chunk->is_packed = true;
    pthread_cond_signal(&self->packed);
    pthread_mutex_unlock(&self->lock);
}

static void submit(struct packer *self)
{
    struct packer_chunk *chunk = &self->chunks[self->submitted++ % self->width];
    *chunk =
        (struct packer_chunk){{.run = pack}, self, account_current(), chunk->plain, chunk->packed, false};
    workers_submit_turn(&chunk->job);
}

static struct packer_chunk *await_oldest(struct packer *self)
{
    struct packer_chunk *chunk = &self->chunks[self->written++ % self->width];
    pthread_mutex_lock(&self->lock);
    while (!chunk->is_packed)
        workers_wait(&self->packed, &self->lock);
    pthread_mutex_unlock(&self->lock);
    return chunk;
}

static bool write_oldest(struct packer *self, struct error *err)
{
    struct packer_chunk *chunk = await_oldest(self);
    bool ok = self->next->ops->write(self->next, (struct span){chunk->packed.data, chunk->packed.size}, err);
    self->plain_size -= chunk->plain.size;
    self->sink.size = self->next->size + self->plain_size;
    chunk->plain.size = chunk->packed.size = 0;
    return ok;
}

static void give_memory_back(struct packer *self)
{
    while (self->written < self->submitted)
        await_oldest(self);
    for (; self->width; self->width--) {
        buffer_free(&self->chunks[self->width - 1].plain);
        buffer_free(&self->chunks[self->width - 1].packed);
    }
    self->submitted = self->written = self->plain_size = 0;
    charge_set(&self->charge, 0);
}

static bool flush(struct packer *self, struct error *err)
{
    bool ok = true;
    if (self->submitted - self->written < self->width &&
        self->chunks[self->submitted % self->width].plain.size)
        submit(self);
    while (ok && self->written < self->submitted)
        ok = write_oldest(self, err);
    self->next->rows = self->sink.rows;
    return ok;
}

/* A chunk is written only when its place is needed, so that the sizes of parts do not depend on timing. */
static bool write_plain(struct sink *sink, struct span data, struct error *err)
{
    struct packer *self = (struct packer *)sink;
    if (data.size && !self->width && !take_memory(self, err))
        return false;
    if (data.size)
        self->next->ends_line = data.data[data.size - 1] == '\n';
    while (data.size) {
        if (self->submitted - self->written == self->width && !write_oldest(self, err))
            return false;
        struct buffer *plain = &self->chunks[self->submitted % self->width].plain;
        size_t room = self->chunk_size - plain->size, size = MIN(room, data.size);
        buffer_reserve(plain, room);
        buffer_append(plain, data.data, size);
        sink->size += size;
        self->plain_size += size;
        data = (struct span){data.data + size, data.size - size};
        if (size == room)
            submit(self);
    }
    return true;
}

static bool rest(struct sink *sink, struct error *err)
{
    struct packer *self = (struct packer *)sink;
    bool ok = flush(self, err);
    give_memory_back(self);
    return ok && self->next->ops->rest(self->next, err);
}

static bool finish(struct sink *sink, struct error *err)
{
    struct packer *self = (struct packer *)sink;
    bool ok = flush(self, err);
    give_memory_back(self);
    return ok && self->next->ops->finish(self->next, err);
}

static void close_packer(struct sink *sink)
{
    struct packer *self = (struct packer *)sink;
    give_memory_back(self);
    sink_close(self->next);
    free(self);
}

struct sink *packer_sink(const struct codec *codec, struct sink *next, const char *location)
{
    static const struct sink_ops OPS = {write_plain, rest, finish, close_packer};
    struct packer *self = NEW(struct packer);
    *self = (struct packer){.sink = {.ops = &OPS, .size = next->size},
                            .codec = codec,
                            .next = next,
                            .location = location,
                            .lock = PTHREAD_MUTEX_INITIALIZER,
                            .packed = PTHREAD_COND_INITIALIZER};
    return &self->sink;
}
