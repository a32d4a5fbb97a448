/* An upload in a folder is a file at its staged name, which commit renames. */
#include "store/local/files.h"

#include "base/descriptors.h"
#include "base/io.h"
#include "base/memory.h"

#include <errno.h>
#include <fcntl.h>
#include <stdio.h>
#include <unistd.h>

/* The disk is set to work this often, so that the last sync has little left to do. */
#define WRITEBACK_SIZE (16 * MIB)
#define COPY_SIZE (1 * MIB)

struct local_upload {
    struct upload upload;
    struct store *store;
    char *name, *staged;
    int fd; /* -1 while it rests, and once it is sealed */
    uint64_t written_back;
    bool is_sealed;
};

/* It holds no descriptor, since a job may have thousands. */
struct staged_file {
    struct store_file file;
    struct store *store;
    char *name;
    struct file_version version;
};

static bool refuse_write(const struct local_upload *self, struct error *err)
{
    return local_refuse(self->store, "write to file", self->name, err);
}

static bool wake_up(struct local_upload *self, struct error *err)
{
    if (self->fd < 0)
        self->fd = local_open(self->store, self->staged, O_WRONLY | O_APPEND | local_write_flags());
    return self->fd >= 0 || refuse_write(self, err);
}

static bool write_bytes(struct upload *upload, struct span data, struct error *err)
{
    struct local_upload *self = (struct local_upload *)upload;
    if (!wake_up(self, err))
        return false;
    if (!write_all(self->fd, data.data, data.size))
        return refuse_write(self, err);
    upload->size += data.size;
    if (upload->size - self->written_back >= WRITEBACK_SIZE) {
        sync_file_range(self->fd, (off_t)self->written_back, 0, SYNC_FILE_RANGE_WRITE);
        self->written_back = upload->size;
    }
    return true;
}

static bool copy_bytes(struct upload *upload, struct store_file *from, struct byte_range range,
                       struct error *err)
{
    char *bytes = xmalloc(COPY_SIZE);
    bool ok = true;
    for (uint64_t done = 0; ok && done < range.size; done += COPY_SIZE) {
        size_t size = MIN(range.size - done, COPY_SIZE);
        ok = from->ops->read(from, range.offset + done, bytes, size, err) &&
             write_bytes(upload, (struct span){bytes, size}, err);
    }
    free(bytes);
    return ok;
}

/* Some network file systems report a fault only at close. */
static bool rest_upload(struct upload *upload, struct error *err)
{
    struct local_upload *self = (struct local_upload *)upload;
    int fd = self->fd;
    self->fd = -1;
    return fd < 0 || close(fd) == 0 || refuse_write(self, err);
}

static bool seal(struct upload *upload, struct error *err)
{
    struct local_upload *self = (struct local_upload *)upload;
    struct stat file;
    if (self->is_sealed)
        return true;
    if (!wake_up(self, err))
        return false;
    if (fdatasync(self->fd) != 0 || fstat(self->fd, &file) != 0)
        return local_refuse(self->store, "save file", self->name, err);
    if (!file.st_nlink || (uint64_t)file.st_size != upload->size)
        return failure(err, "the rows for %s were removed or changed while they waited in " STAGING_FOLDER,
                       self->name);
    return self->is_sealed = rest_upload(upload, err);
}

/* A file that takes another's place is open to the same users, as after a shell's >. */
static void inherit(int staging, const char *base, const struct stat *old)
{
    int fd = S_ISREG(old->st_mode)
                 ? WITH_DESCRIPTOR(openat(staging, base, O_RDONLY | O_NOFOLLOW | O_NONBLOCK | O_CLOEXEC))
                 : -1;
    if (fd < 0)
        return;
    bool has_group = fchown(fd, old->st_uid, old->st_gid) == 0 || fchown(fd, (uid_t)-1, old->st_gid) == 0;
    fchmod(fd, old->st_mode & (has_group ? 0777 : 0707));
    close(fd);
}

static bool rename_over(struct local_upload *self, int staging, int parent, const char *replaces,
                        struct error *err)
{
    const char *from = name_base(self->staged), *to = name_base(self->name);
    struct stat old;
    bool exists = fstatat(parent, to, &old, AT_SYMLINK_NOFOLLOW) == 0;
    bool is_free = replaces && strcmp(replaces, ANY_VERSION) == 0;
    if (!is_free && strcmp(exists ? local_version(&old).text : "", replaces ? replaces : "") != 0)
        return local_refuse_changed(self->name, err);
    if (exists)
        inherit(staging, from, &old);
    if (!replaces && renameat2(staging, from, parent, to, RENAME_NOREPLACE) == 0)
        return true;
    bool may_rename = replaces || errno == EINVAL || errno == ENOSYS; /* NFS knows no such flag */
    return (may_rename && renameat(staging, from, parent, to) == 0) ||
           local_refuse(self->store, "publish file", self->name, err);
}

static bool commit(struct upload *upload, const char *replaces, struct file_version *made, struct error *err)
{
    struct local_upload *self = (struct local_upload *)upload;
    struct stat file;
    if (!seal(upload, err))
        return false;
    int staging = local_open_parent(self->store, self->staged, false);
    int parent = staging < 0 ? -1 : local_open_parent(self->store, self->name, true);
    bool ok = (parent >= 0 && fstatat(staging, name_base(self->staged), &file, AT_SYMLINK_NOFOLLOW) == 0) ||
              local_refuse(self->store, "publish file", self->name, err);
    ok = ok && rename_over(self, staging, parent, replaces, err) &&
         (local_sync_folder(parent) || local_refuse(self->store, "save file", self->name, err));
    if (ok)
        *made = local_version(&file);
    if (parent >= 0)
        close(parent);
    if (staging >= 0)
        close(staging);
    return ok;
}

static void close_upload(struct upload *upload)
{
    struct local_upload *self = (struct local_upload *)upload;
    struct error unused;
    rest_upload(upload, &unused);
    if (!self->is_sealed)
        local_drop(self->store, self->staged);
    free(self->name);
    free(self->staged);
    free(self);
}

static struct local_upload *new_upload(struct store *store, const char *name, const char *staged, int fd)
{
    static const struct upload_ops OPS = {write_bytes, copy_bytes, rest_upload, seal, commit, close_upload};
    struct local_upload *self = NEW(struct local_upload);
    *self = (struct local_upload){
        .upload.ops = &OPS, .store = store, .name = xstrdup(name), .staged = xstrdup(staged), .fd = fd};
    return self;
}

static struct upload *begin(struct store *store, const char *name, const char *staged, struct error *err)
{
    int fd = local_open(store, staged, O_WRONLY | O_APPEND | O_CREAT | O_EXCL | local_write_flags());
    return fd >= 0 || local_refuse(store, "write to file", name, err)
               ? &new_upload(store, name, staged, fd)->upload
               : NULL;
}

static struct upload *resume(struct store *store, const char *name, const char *staged, struct error *err)
{
    struct stat file;
    if (!local_stat(store, staged, &file)) {
        bool is_gone = errno == ENOENT;
        local_refuse(store, "find the staged rows of", name, err);
        err->status = is_gone ? STATUS_NOT_FOUND : err->status;
        return NULL;
    }
    struct local_upload *self = new_upload(store, name, staged, -1);
    self->upload.size = (uint64_t)file.st_size;
    self->is_sealed = true;
    return &self->upload;
}

static bool put(struct store *store, const char *name, struct span data, const char *replaces,
                struct error *err)
{
    struct buffer staged = {0};
    struct file_version made;
    buffer_printf(&staged, "%s" DRAFT_SUFFIX, name);
    int fd = local_open(store, buffer_text(&staged), O_WRONLY | O_CREAT | O_TRUNC);
    struct upload *upload = fd < 0 ? NULL : &new_upload(store, name, staged.data, fd)->upload;
    bool ok = upload ? write_bytes(upload, data, err) && commit(upload, replaces, &made, err)
                     : local_refuse(store, "write to file", name, err);
    upload_close(upload);
    if (!ok)
        local_drop(store, staged.data);
    buffer_free(&staged);
    return ok;
}

static bool read_staged(struct store_file *file, uint64_t offset, void *into, size_t size, struct error *err)
{
    struct staged_file *self = (struct staged_file *)file;
    struct stat now;
    int fd = local_open(self->store, self->name, O_RDONLY);
    ssize_t got = fd < 0 ? -1 : read_at(fd, into, size, offset);
    bool ok = (got >= 0 && fstat(fd, &now) == 0) || local_refuse(self->store, "read file", self->name, err);
    if (fd >= 0)
        close(fd);
    if (ok && ((size_t)got != size || strcmp(local_version(&now).text, self->version.text) != 0))
        return failure(err, "file %s changed while it was being read", file->location);
    return ok;
}

static void no_prefetch(struct store_file *file, const struct byte_range *ranges, size_t count, size_t width)
{
    (void)file, (void)ranges, (void)count, (void)width;
}

static bool verify_staged(struct store_file *file, struct error *err)
{
    return read_staged(file, 0, &(char){0}, 0, err);
}

static void no_rest(struct store_file *file)
{
    (void)file;
}

static void close_staged(struct store_file *file)
{
    free(((struct staged_file *)file)->name);
    free(file->location);
    free(file);
}

static struct store_file *open_staged(struct store *store, const struct store_entry *entry, struct error *err)
{
    static const struct store_file_ops OPS = {.read = read_staged,
                                              .prefetch = no_prefetch,
                                              .verify = verify_staged,
                                              .rest = no_rest,
                                              .close = close_staged};
    struct staged_file *self = NEW(struct staged_file);
    (void)err;
    *self = (struct staged_file){
        .file = {.ops = &OPS, .users = 1, .location = xstrdup(entry->location), .size = entry->size},
        .store = store,
        .name = xstrdup(entry->name)};
    snprintf(self->version.text, sizeof self->version.text, "%s", entry->version);
    return &self->file;
}

const struct store_write_ops LOCAL_WRITES = {begin,      resume,     local_discard, put,        local_remove,
                                             local_drop, local_look, local_list,    open_staged};
