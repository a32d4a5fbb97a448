/* Cuts the file that is to be written into bodies of whole rows. Any thread may take the next. */
#pragma once

#include "client/row_buffer.h"
#include "client/statement.h"

struct input {
    struct statement *statement;
    const char *name;
    int fd;
    pthread_mutex_t lock; /* for what follows */
    struct row_buffer rows;
    uint64_t line; /* of the first byte in `rows` */
    bool has_begun, has_ended, has_header;
};

/* Also sets the statement's input_size. */
bool input_open(struct input *input, struct statement *statement, struct error *err);
void input_close(struct input *input);

/* Replaces the body's contents. It is empty after the last rows, or once the statement is over. */
bool input_next(struct input *input, struct buffer *body, uint64_t *row_count, struct error *err);
