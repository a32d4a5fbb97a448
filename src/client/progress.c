#include "client/progress.h"

#include "base/memory.h"
#include "base/wait.h"

#include <inttypes.h>
#include <jansson.h>
#include <stdio.h>
#include <sys/ioctl.h>
#include <unistd.h>

enum { BAR_WIDTH = 20, SHUTTLE_WIDTH = 3, TICKS_A_STATUS = 3, USUAL_COLUMNS = 80 };

#define ERASE_REST "\033[K"

static void append_size(struct buffer *text, double bytes)
{
    static const char *const UNITS[] = {"B", "kB", "MB", "GB", "TB", "PB"};
    size_t unit = 0;
    for (; bytes >= 999.5 && unit + 1 < COUNT_OF(UNITS); unit++)
        bytes /= 1000;
    buffer_printf(text, unit ? "%.3g %s" : "%.0f %s", bytes, UNITS[unit]);
}

static void append_count(struct buffer *text, uint64_t count)
{
    char digits[24];
    int size = snprintf(digits, sizeof digits, "%" PRIu64, count);
    for (int i = 0; i < size; i++)
        buffer_printf(text, i && (size - i) % 3 == 0 ? ",%c" : "%c", digits[i]);
}

void progress_describe(const struct statement *statement, struct buffer *text)
{
    uint64_t rows = statement->rows;
    double bytes = (double)statement->bytes, seconds = MAX(clock_seconds() - statement->started_at, 1e-6);
    append_count(text, rows);
    buffer_printf(text, rows == 1 ? " row, " : " rows, ");
    append_size(text, bytes);
    buffer_printf(text, " in %.*f s (", seconds < 10 ? 2 : 0, seconds);
    append_size(text, bytes / seconds);
    buffer_printf(text, "/s)");
}

/* A reply does not say how long it will be, but the server's status tells how far it has come. */
static void ask_for_share(struct progress *progress)
{
    struct buffer page = {0};
    const char *xid = progress->statement->xid;
    if (!progress->status)
        progress->status = request_new(progress->statement, 0);
    json_t *status = request_status(progress->status, &page) ? json_loads(buffer_text(&page), 0, NULL) : NULL;
    const json_t *running = json_object_get(status, "running");
    progress->lacks_status = !running;
    progress->has_share &= !progress->lacks_status;
    for (size_t i = 0; i < json_array_size(running); i++) {
        const char *id;
        if (json_unpack(json_array_get(running, i), "{ss}", "id", &id) == 0 && !strncmp(id, xid, strlen(xid)))
            progress->has_share =
                json_unpack(json_array_get(running, i), "{sF}", "progress", &progress->share) == 0;
    }
    json_decref(status);
    buffer_free(&page);
}

static void update_share(struct progress *progress)
{
    const struct statement *statement = progress->statement;
    uint64_t row_limit = statement->options->row_limit;
    if (statement->input_size || row_limit) {
        progress->has_share = true;
        progress->share = row_limit ? (double)statement->rows / (double)row_limit
                                    : (double)statement->bytes / (double)statement->input_size;
    } else if (!statement->options->input && !progress->lacks_status &&
               progress->ticks % TICKS_A_STATUS == 0) {
        ask_for_share(progress);
    }
}

/* Where the size is not known, a shuttle goes to and fro. */
static void append_bar(struct buffer *line, const struct progress *progress)
{
    const int travel = BAR_WIDTH - SHUTTLE_WIDTH;
    double share = MAX(MIN(progress->share, 1), 0);
    int from = progress->has_share ? 0 : travel - abs((int)progress->ticks % (2 * travel) - travel);
    int to = progress->has_share ? (int)(share * BAR_WIDTH) : from + SHUTTLE_WIDTH;
    buffer_printf(line, "[");
    for (int i = 0; i < BAR_WIDTH; i++)
        buffer_printf(line, i >= from && i < to ? "#" : "-");
    buffer_printf(line, "] ");
    if (progress->has_share)
        buffer_printf(line, "%3d%% ", (int)(share * 100));
}

static bool is_wanted(const struct options *options)
{
    const char *terminal = getenv("TERM");
    bool shares_the_screen = options->input ? strcmp(options->input, "-") == 0 && isatty(STDIN_FILENO)
                                            : !options->discards && isatty(STDOUT_FILENO);
    return !options->is_quiet && !shares_the_screen && isatty(STDERR_FILENO) &&
           !(terminal && strcmp(terminal, "dumb") == 0);
}

void progress_draw(struct progress *progress)
{
    struct buffer line = {0};
    struct winsize window = {0};
    if (!is_wanted(progress->statement->options))
        return;
    update_share(progress);
    append_bar(&line, progress);
    progress_describe(progress->statement, &line);
    ioctl(STDERR_FILENO, TIOCGWINSZ, &window);
    fprintf(stderr, "\r%.*s" ERASE_REST, (window.ws_col ? window.ws_col : USUAL_COLUMNS) - 1,
            buffer_text(&line));
    buffer_free(&line);
    progress->ticks++;
}

void progress_erase(struct progress *progress)
{
    if (progress->ticks)
        fputs("\r" ERASE_REST, stderr);
    request_free(progress->status);
}
