/* Streams that must never block: named pipes, and the output of transforms. */
#include "store/streams.h"

#include "base/io.h"
#include "base/memory.h"
#include "store/folder.h"

#include <errno.h>
#include <fcntl.h>
#include <poll.h>
#include <sys/file.h>
#include <unistd.h>

#define PIPE_SIZE (256 * KIB) /* so that one read can fill a block */

struct pipe_stream {
    struct stream stream;
    int fd;
    const char *location;
    struct child *child; /* owns fd, if there is one */
    bool drained;
    char *copy_path; /* a temporary copy of a remote object, or NULL */
};

/* A pipe that has never had a writer also reads as empty, so poll comes first to tell them apart. */
static enum step read_pipe(struct stream *stream, struct room *room, struct wait *wait, struct error *err)
{
    struct pipe_stream *self = (struct pipe_stream *)stream;
    *wait = (struct wait){.fd = self->fd, .milliseconds = WAIT_LOOK_AGAIN_MS};
    if (poll(&(struct pollfd){.fd = self->fd, .events = POLLIN}, 1, 0) <= 0)
        return STEP_WAIT;
    ssize_t got = read(self->fd, room->data, room->size);
    if (got < 0 && (errno == EAGAIN || errno == EINTR))
        return STEP_WAIT;
    if (got < 0) {
        error_set(err, STATUS_FAILED, "cannot read from %s: %m", self->location);
        return STEP_FAILED;
    }
    room_advance(room, (size_t)got);
    return got ? STEP_DONE : STEP_END;
}

static enum step read_child(struct stream *stream, struct room *room, struct wait *wait, struct error *err)
{
    struct pipe_stream *self = (struct pipe_stream *)stream;
    enum step step = self->drained ? STEP_END : read_pipe(stream, room, wait, err);
    self->drained = step == STEP_END;
    return self->drained ? child_finish(self->child, wait, err) : step;
}

static void remove_copy(char *path)
{
    if (path)
        unlink(path);
    free(path);
}

static void close_pipe(struct stream *stream)
{
    struct pipe_stream *self = (struct pipe_stream *)stream;
    if (self->child)
        child_free(self->child);
    else
        close(self->fd);
    remove_copy(self->copy_path);
    free(self);
}

static struct stream *start(struct pipe_stream fields)
{
    struct pipe_stream *self = NEW(struct pipe_stream);
    *self = fields;
    fcntl(self->fd, F_SETPIPE_SZ, PIPE_SIZE);
    return &self->stream;
}

struct stream *pipe_stream(struct store *store, const struct store_entry *entry, struct error *err)
{
    static const struct stream_ops OPS = {read_pipe, close_pipe};
    int fd = folder_open(store, entry, O_RDONLY, 0, err);
    if (fd < 0)
        return NULL;
    if (flock(fd, LOCK_EX | LOCK_NB) == 0)
        return start((struct pipe_stream){.stream.ops = &OPS, .fd = fd, .location = entry->location});
    close(fd);
    error_set(err, STATUS_NOT_FOUND, "Multiple reader to a pipe is forbidden.: %s", entry->name);
    return NULL;
}

static bool copy_to(struct stream *from, int fd, struct error *err)
{
    char chunk[64 * KIB];
    enum step step;
    do {
        struct wait unused;
        struct room room = {chunk, sizeof chunk};
        step = from->ops->read(from, &room, &unused, err);
        if (!write_all(fd, chunk, sizeof chunk - room.size))
            return failure(err, "cannot write a temporary file: %m");
    } while (step == STEP_DONE);
    return step == STEP_END;
}

static bool make_copy(struct store *store, const struct store_entry *entry, char **path, struct error *err)
{
    struct store_file *file = store_open(store, entry, err);
    if (!file)
        return false;
    struct stream *from = file_stream(file);
    int fd = temporary_file(path);
    bool ok = fd >= 0 ? copy_to(from, fd, err) : failure(err, "cannot make a temporary file: %m");
    if (fd >= 0)
        close(fd);
    stream_close(from);
    return ok;
}

struct stream *transform_stream(const struct transform *transform, struct store *store,
                                const struct store_entry *files, size_t count, struct error *err)
{
    static const struct stream_ops OPS = {read_child, close_pipe};
    struct pipe_stream fields = {.stream.ops = &OPS, .location = files->location};
    if (store_is_folder(store))
        fields.child = child_start(transform, files, count, err);
    else if (transform->takes_paths)
        error_set(err, STATUS_BAD_REQUEST, "transform %s takes paths, which only local files have",
                  transform->name);
    else if (make_copy(store, files, &fields.copy_path, err))
        fields.child = child_start(
            transform, &(struct store_entry){.name = files->name, .location = fields.copy_path}, 1, err);
    if (!fields.child) {
        remove_copy(fields.copy_path);
        return NULL;
    }
    fields.fd = child_pipe(fields.child);
    return start(fields);
}
