/* A feed makes the blocks of one scan. It only says what the work is; the pump runs it on workers.
 *
 * A feed is a row of lanes, such as files or row groups. A lane yields pieces one after another,
 * and each piece then passes through the lane's stages and ends as one block, or none:
 *
 *     take (one at a time) -> stage -> stage ... -> block
 *
 * A stage is either parallel, or ordered: one piece of the lane at a time, in the order taken.
 * take and the stages of one lane run at the same time as each other, on different pieces. A lane's
 * blocks leave in order. Lanes leave in order while one segment reads; after that they interleave.
 * The first failure ends the scan. Every call may block on the store, and should do about one
 * block's worth of work. */
#pragma once

#include "base/dialect.h"
#include "base/wait.h"
#include "feed/block.h"
#include "proto/url.h"
#include "store/store.h"

/* Feeds embed these three structs as the first member of their own. */

struct piece {
    struct block *block;   /* set by a stage; the pump takes or frees it */
    uint64_t source_bytes; /* this piece's part of the feed's total_bytes */
    /* The pump's. */
    struct piece *next;
    size_t stage;
    bool busy;
};

struct lane {
    const struct lane_ops *ops;
};

struct stage {
    bool (*run)(struct lane *lane, struct piece *piece, struct error *err);
    bool ordered;
};

struct lane_ops {
    /* STEP_DONE comes with a zero-initialised piece, STEP_WAIT with a wait. */
    enum step (*take)(struct lane *lane, struct piece **piece, struct wait *wait, struct error *err);
    const struct stage *stages;
    size_t stage_count;
    /* For every piece taken, finished or not, and before close. It may run beside any other call. */
    void (*free_piece)(struct lane *lane, struct piece *piece);
    /* Optional. No one is reading, and no call on this feed is under way: give up descriptors. */
    void (*rest)(struct lane *lane);
    void (*close)(struct lane *lane);
};

struct feed {
    const struct feed_ops *ops;
    size_t lane_count;
    atomic_size_t lanes_at_once; /* how many may be open; the feed may change it as it goes */
    size_t threads;              /* how many calls are worth running at once */
    bool opens_early;            /* lanes open as soon as they may, not when work runs out */
    uint64_t total_bytes;        /* in the store, for showing progress; 0 if unknown */
    bool is_live;                /* a pipe or a child is at the other end, so it cannot rest */
    /* The files that it reads, for the log and the status pages. Lives as long as the feed. */
    const struct store_entry *files;
    size_t file_count;
};

struct feed_ops {
    /* Several lanes may be opened at the same time. */
    struct lane *(*open_lane)(struct feed *feed, size_t index, struct error *err);
    /* After every lane has been closed. */
    void (*close)(struct feed *feed);
};

struct transform;

/* It, and all that it points to, outlives the feed and does not change. */
struct feed_request {
    struct store *store;
    struct url url;
    const char *forced_files; /* the -f list, which stands in for the URL's path; or NULL */
    struct dialect dialect;
    const struct transform *transform; /* or NULL */
    size_t max_row;
    size_t block_size; /* what a block in memory should come to: a stalled reader holds one */
    unsigned segment_count;
    bool wants_bytes; /* its blocks will be encrypted or packed, so ranges of files would not do */
};

/* Lists the files and picks their format. An error here refuses the request, with its status.
 * The pool outlives the feed, which uses it only in this call. */
struct feed *feed_open(const struct feed_request *request, apr_pool_t *pool, struct error *err);

/* The first half of feed_open: the files that the request names. */
bool feed_list_files(const struct feed_request *request, struct listing *files, struct error *err);
