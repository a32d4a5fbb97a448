#include "base/log.h"

#include "base/buffer.h"
#include "base/io.h"
#include "base/memory.h"
#include "base/text.h"
#include "base/workers.h"

#include <fcntl.h>
#include <pthread.h>
#include <stdarg.h>
#include <time.h>
#include <unistd.h>

#define QUEUE_LIMIT (4 * MIB)

static const char *const LEVEL_NAMES[] = {"warning", "info", "verbose", "debug"};

static struct {
    pthread_mutex_t lock;
    pthread_cond_t changed;
    struct buffer queue;
    size_t dropped;
    bool writing;
    /* Fixed by log_start. */
    bool started, as_json;
    enum log_level level;
    const char *path;
    int fd;
} state = {.lock = PTHREAD_MUTEX_INITIALIZER, .changed = PTHREAD_COND_INITIALIZER, .fd = STDOUT_FILENO};

static void *write_lines(void *unused)
{
    while (state.started) {
        pthread_mutex_lock(&state.lock);
        state.writing = false;
        pthread_cond_broadcast(&state.changed);
        while (!state.queue.size)
            pthread_cond_wait(&state.changed, &state.lock);
        struct buffer lines = state.queue;
        size_t dropped = state.dropped;
        state.queue = (struct buffer){0};
        state.dropped = 0;
        state.writing = true;
        pthread_mutex_unlock(&state.lock);
        write_all(state.fd, lines.data, lines.size);
        buffer_free(&lines);
        if (dropped)
            log_line(LOG_WARNING, "%zu log lines were dropped, because the log was not being read", dropped);
    }
    return unused;
}

static int open_log(struct error *err)
{
    int fd = open(state.path, O_WRONLY | O_APPEND | O_CREAT | O_CLOEXEC, 0640);
    if (fd < 0)
        error_set(err, STATUS_FAILED, "cannot open the log %s: %m", state.path);
    return fd;
}

bool log_start(const char *path, enum log_level level, bool as_json, struct error *err)
{
    state.path = path;
    if (path && (state.fd = open_log(err)) < 0)
        return false;
    state.level = level;
    state.as_json = as_json;
    state.started = true;
    thread_start("log", write_lines, NULL);
    return true;
}

bool log_reopen(struct error *err)
{
    if (!state.path)
        return true;
    int fd = open_log(err);
    if (fd < 0)
        return false;
    dup3(fd, state.fd, O_CLOEXEC);
    close(fd);
    return true;
}

void log_flush(void)
{
    struct timespec deadline;
    clock_gettime(CLOCK_REALTIME, &deadline);
    deadline.tv_sec++;
    pthread_mutex_lock(&state.lock);
    while ((state.queue.size || state.writing) &&
           !pthread_cond_timedwait(&state.changed, &state.lock, &deadline))
        continue;
    pthread_mutex_unlock(&state.lock);
}

bool log_wants(enum log_level level)
{
    return state.started && level <= state.level;
}

static void format_json(struct buffer *line, const char *time, enum log_level level, const char *message,
                        json_t *fields)
{
    json_t *record = json_pack("{ss ss so}", "time", time, "level", LEVEL_NAMES[level], "message",
                               json_from_text(message));
    if (fields)
        json_object_update(record, fields);
    json_append(line, record);
    json_decref(record);
}

static void format_plain(struct buffer *line, const char *time, enum log_level level, const char *message,
                         json_t *fields)
{
    const char *name;
    json_t *value;
    buffer_printf(line, "%s %s ", time, LEVEL_NAMES[level]);
    for (const char *at = message; *at; at++) {
        if ((unsigned char)*at < ' ' || *at == 0x7f)
            buffer_printf(line, "\\x%02x", *at);
        else
            buffer_append(line, at, 1);
    }
    json_object_foreach(fields, name, value)
    {
        buffer_printf(line, " %s=", name);
        json_append(line, value);
    }
}

static void enqueue(const struct buffer *line)
{
    pthread_mutex_lock(&state.lock);
    if (state.queue.size < QUEUE_LIMIT)
        buffer_append(&state.queue, line->data, line->size);
    else
        state.dropped++;
    pthread_cond_broadcast(&state.changed);
    pthread_mutex_unlock(&state.lock);
}

void log_fields(enum log_level level, const char *message, json_t *fields)
{
    if (log_wants(level)) {
        char stamp[32];
        struct tm parts;
        struct buffer line = {0};
        time_t now = time(NULL);
        strftime(stamp, sizeof stamp, "%FT%T%z", localtime_r(&now, &parts));
        (state.as_json ? format_json : format_plain)(&line, stamp, level, message, fields);
        buffer_append(&line, "\n", 1);
        enqueue(&line);
        buffer_free(&line);
    }
    json_decref(fields);
}

void log_line(enum log_level level, const char *format, ...)
{
    if (!log_wants(level))
        return;
    char message[4096];
    va_list args;
    va_start(args, format);
    vsnprintf(message, sizeof message, format, args);
    va_end(args);
    log_fields(level, message, NULL);
}
