/* A text file as a lane. A plain local file is mapped and leaves as ranges; all else is streamed
 * through memory. Both kinds have the same three stages:
 *
 *   guess (parallel)   scan the piece from where a row probably starts
 *   cut (ordered)      join it to what the last piece left over, and check the guess
 *   shape (parallel)   make the block, rewriting it if the file needs that
 */
#pragma once

#include "base/stream.h"
#include "feed/text/cutter.h"

struct text_feed {
    struct feed feed;
    struct agreement agreement;
    struct store_entry *files; /* one a lane, unless a transform takes them all */
    struct stream **pipes;     /* by file: opened and locked ahead, until their lanes take them */
    bool first_is_header_only;
    size_t lanes_once_settled;
    atomic_size_t pieces_taken;
};

struct text_lane {
    struct lane lane;
    struct text_feed *feed;
    const char *name;
    struct store_file *file; /* or NULL, for a pipe or a transform */
    bool is_last_file;
    bool taken_all;
    atomic_bool has_header; /* so a lane that is only for its header can stop */
    struct cutter cutter;
};

struct text_piece {
    struct piece piece;
    bool is_last;
    struct guess guess;
    struct cut cut;
};

void text_lane_start(struct text_lane *lane, const struct lane_ops *ops, struct text_feed *feed, size_t index,
                     struct store_file *file);
void text_lane_rest(struct lane *lane);

/* Whether take has nothing more to give. */
bool text_lane_is_spent(struct text_lane *lane);

/* The size of the next piece. The first are small, so that even a small file reaches every segment. */
size_t text_lane_piece_size(struct text_lane *lane, size_t full_size);

bool text_lane_cut(struct text_lane *lane, struct text_piece *piece, struct span text, size_t piece_at,
                   struct error *err);

/* Sets the piece's block, if it has rows. A block with no data yet is the rows as they are. */
bool text_lane_shape(struct text_lane *lane, struct text_piece *piece, struct error *err);

/* Each takes ownership of its source. `file` is what the stream reads, if it is one. */
struct lane *mapped_lane(struct text_feed *feed, size_t index, struct store_file *file);
struct lane *streamed_lane(struct text_feed *feed, size_t index, struct stream *stream,
                           struct store_file *file);
