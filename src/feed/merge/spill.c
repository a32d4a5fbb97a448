#include "feed/merge/spill.h"

#include "base/descriptors.h"
#include "base/io.h"
#include "base/scratch.h"

#include <errno.h>
#include <fcntl.h>
#include <sys/uio.h>
#include <unistd.h>

/* The kernel takes one write to a file at a time, so writers that meet use different ones. */
enum { DISK_BLOCK = 4096, MOST_FILES = 8 };

/* A larger write gets large pages, and a virtual machine has often handed its free ones back to its host. */
#define WRITE_SIZE (64 * KIB)

struct spill_file {
    pthread_mutex_t lock; /* its writer's */
    int fd;
    uint64_t end;
};

struct spill {
    struct spill_file files[MOST_FILES];
    size_t file_count;
    _Atomic uint64_t reserved;
    pthread_mutex_t lock;
    struct buffer spent; /* a spill_place for each list that has been read and still takes room */
};

struct spill *spill_new(void)
{
    enum { DESCRIPTORS_FOR_EACH = 64 };
    struct spill *spill = NEW(struct spill);
    pthread_mutex_init(&spill->lock, NULL);
    spill->file_count = MIN(descriptors_reserve() / DESCRIPTORS_FOR_EACH + 1, (size_t)MOST_FILES);
    for (size_t i = 0; i < spill->file_count; i++)
        spill->files[i] = (struct spill_file){PTHREAD_MUTEX_INITIALIZER, -1, 0};
    return spill;
}

void spill_free(struct spill *spill)
{
    for (size_t i = 0; i < spill->file_count; i++) {
        if (spill->files[i].fd >= 0)
            close(spill->files[i].fd);
    }
    scratch_release(spill->reserved);
    buffer_free(&spill->spent);
    free(spill);
}

static bool refuse_disk(struct error *err)
{
    return failure(err, "the merge cannot keep its waiting rows in a temporary file: %m; set TMPDIR to a "
                        "folder with room, or merge fewer files or columns");
}

static uint64_t whole_blocks(uint64_t size)
{
    return (size + DISK_BLOCK - 1) / DISK_BLOCK * DISK_BLOCK;
}

static struct spill_file *lock_a_file(struct spill *spill)
{
    struct spill_file *file = spill->files, *last = file + spill->file_count - 1;
    for (; file < last; file++) {
        if (pthread_mutex_trylock(&file->lock) == 0)
            return file;
    }
    pthread_mutex_lock(&last->lock);
    return last;
}

static size_t size_of(const struct span *pieces, size_t count)
{
    size_t size = 0;
    for (size_t i = 0; i < count; i++)
        size += pieces[i].size;
    return size;
}

static bool write_pieces(int fd, const struct span *piece, const struct span *end, uint64_t offset)
{
    enum { PIECES_A_CALL = 256 };
    for (size_t done = 0; piece < end;) { /* of the first piece */
        struct iovec parts[PIECES_A_CALL];
        int count = 0;
        size_t room = WRITE_SIZE - offset % WRITE_SIZE;
        for (size_t skipped = done; piece + count < end && room && count < PIECES_A_CALL; skipped = 0) {
            parts[count] =
                (struct iovec){(char *)piece[count].data + skipped, MIN(piece[count].size - skipped, room)};
            room -= parts[count++].iov_len;
        }
        ssize_t wrote = pwritev(fd, parts, count, (off_t)offset);
        if (wrote < 0)
            return false;
        offset += (size_t)wrote;
        for (done += (size_t)wrote; piece < end && done >= piece->size; piece++)
            done -= piece->size;
    }
    return true;
}

/* Holes are slow to make, so that waits until more room is wanted. Where the file system has none, the
 * space comes back at the end. */
static void reclaim(struct spill *spill)
{
    pthread_mutex_lock(&spill->lock);
    struct buffer spent = spill->spent;
    spill->spent = (struct buffer){0};
    pthread_mutex_unlock(&spill->lock);
    for (size_t i = 0; i < spent.size / sizeof(struct spill_place); i++) {
        struct spill_place last = ((const struct spill_place *)(void *)spent.data)[i];
        uint64_t start = last.offset + last.size - last.extent, size = whole_blocks(last.extent);
        if (fallocate(spill->files[last.file].fd, FALLOC_FL_PUNCH_HOLE | FALLOC_FL_KEEP_SIZE, (off_t)start,
                      (off_t)size) == 0) {
            spill->reserved -= size;
            scratch_release(size);
        }
    }
    buffer_free(&spent);
}

/* The place is that of the whole list. */
static bool write_list(struct spill *spill, const struct span *pieces, size_t count,
                       struct spill_place *place, struct error *err)
{
    size_t size = size_of(pieces, count);
    reclaim(spill);
    if (!scratch_reserve(whole_blocks(size), "the merge", err))
        return false;
    spill->reserved += whole_blocks(size);
    struct spill_file *file = lock_a_file(spill);
    if (file->fd < 0)
        file->fd = temporary_file(NULL);
    bool ok =
        (file->fd >= 0 && write_pieces(file->fd, pieces, pieces + count, file->end)) || refuse_disk(err);
    if (ok) {
        *place =
            (struct spill_place){file->end, (uint32_t)size, (uint32_t)size, (uint32_t)(file - spill->files)};
        file->end += whole_blocks(size);
    }
    pthread_mutex_unlock(&file->lock);
    if (!ok) {
        spill->reserved -= whole_blocks(size);
        scratch_release(whole_blocks(size));
    }
    return ok;
}

/* malloc is slow to sort thousands of free blocks that all differ a little. */
static size_t usual_size(size_t size)
{
    return size < 8 * KIB ? size : roundup(size, 2 * KIB);
}

static struct keyed_block *read_block(struct spill *spill, struct spill_place place, struct error *err)
{
    int fd = spill->files[place.file].fd;
    struct keyed_block *block = xmalloc(usual_size(place.size));
    errno = EIO;
    if (read_at(fd, block, place.size, place.offset) != (ssize_t)place.size) {
        refuse_disk(err);
        free(block);
        return NULL;
    }
    pthread_mutex_lock(&spill->lock);
    buffer_append(&spill->spent, &place, place.extent ? sizeof place : 0);
    pthread_mutex_unlock(&spill->lock);
    block->next = NULL;
    return block;
}

bool spill_put(struct spill *spill, struct spill_queue *queue, const struct cut_blocks *cut,
               struct error *err)
{
    const struct span *pieces = (const void *)cut->pieces.data;
    size_t count = cut->pieces.size / sizeof *pieces;
    struct spill_place all;
    if (!write_list(spill, pieces, count, &all, err))
        return false;
    for (size_t i = 0; i < count; i += PIECES_A_BLOCK) {
        struct spill_place place = {all.offset, (uint32_t)size_of(pieces + i, PIECES_A_BLOCK),
                                    i + PIECES_A_BLOCK < count ? 0 : all.extent, all.file};
        buffer_append(&queue->places, &place, sizeof place);
        all.offset += place.size;
    }
    return true;
}

struct keyed_block *spill_take(struct spill *spill, struct spill_queue *queue, struct error *err)
{
    struct spill_place place = ((const struct spill_place *)(const void *)queue->places.data)[queue->taken++];
    if (queue->taken * sizeof place == queue->places.size)
        spill_queue_free(queue);
    return read_block(spill, place, err);
}

void spill_queue_free(struct spill_queue *queue)
{
    buffer_free(&queue->places);
    queue->taken = 0;
}

size_t spill_park(struct spill *spill, struct parked_block *parked)
{
    struct error ignored;
    if (parked->block && write_list(spill, &(struct span){(char *)parked->block, parked->block->size}, 1,
                                    &parked->place, &ignored)) {
        free(parked->block);
        parked->block = NULL;
    }
    return parked->place.size;
}

bool spill_unpark(struct spill *spill, struct parked_block *parked, struct error *err)
{
    if (parked->place.size && !(parked->block = read_block(spill, parked->place, err)))
        return false;
    parked->place.size = 0;
    return true;
}
