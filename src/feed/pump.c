#include "feed/pump.h"

#include "base/memory.h"

#include <pthread.h>

/* A worker goes to the back of the pool's queue after this many tasks, so that scans share it. */
enum { TASKS_A_TURN = 64 };

/* This many pumps may each run ahead in full. */
enum { FULL_PUMPS = 4 };

/* What a block counts for beyond its rows, so that a queue of tiny ones is bounded too. */
#define BLOCK_OVERHEAD (4 * KIB)
/* A range keeps a file open, so even a tiny one counts for this much. */
#define RANGE_OVERHEAD (128 * KIB)

/* While work goes on, the taker is not woken for less, since tiny blocks leave better together. */
#define WORTH_TELLING (256 * KIB)

struct slot {
    struct slot *next;
    struct pump *pump;
    struct lane *lane; /* NULL until it is open */
    size_t index;
    struct piece *first, *last;
    size_t pieces;
    size_t freeing; /* pieces that have left the list, and that the lane must outlive */
    bool busy, ended;
    struct job waited;
};

struct runner {
    struct job job;
    struct pump *pump;
    struct runner *next_idle;
};

struct pump {
    pthread_mutex_t lock;
    struct feed *feed;
    struct pump_hooks hooks;
    struct slot *slots; /* open lanes, in order */
    size_t slot_count, next_lane, pieces;
    struct block *ready, **ready_end, *last_block;
    size_t ready_weight;
    size_t running, waiting; /* runners at work; slots in a wait */
    uint64_t progress;
    bool interleave, resting, rested, stopping, failed, taker_waits, has_news;
    struct error err;
    struct runner *idle;
    struct runner runners[];
};

enum task_kind { NOTHING, OPEN, TAKE, STAGE, RELEASE, CLOSE, REST };

struct task {
    enum task_kind kind;
    struct slot *slot;
    struct piece *piece;
};

static atomic_size_t pump_count;

/* How far one pump may run ahead. Past a few, they share a budget, so stalled scans add up to little. */
static size_t ready_limit(void)
{
    return 2 * MIB * MAX(usable_cores(), (size_t)2) * FULL_PUMPS /
               MAX(atomic_load(&pump_count), (size_t)FULL_PUMPS) +
           1;
}

size_t pump_block_size(unsigned segment_count)
{
    size_t pumps = atomic_load(&pump_count);
    if (pumps > 8 * FULL_PUMPS)
        return 64 * KIB;
    if (segment_count > 32 || pumps > 2 * FULL_PUMPS)
        return 128 * KIB;
    return segment_count > 16 || pumps >= FULL_PUMPS || usable_cores() > 8 ? 256 * KIB : 512 * KIB;
}

static size_t weight(const struct block *block)
{
    return block->place.size + block->wire.size + (block->file ? RANGE_OVERHEAD : BLOCK_OVERHEAD);
}

/* The owner's prepare hook is one more stage, after the lane's own. */
static bool is_finished(const struct slot *slot, const struct piece *piece)
{
    return piece->stage > slot->lane->ops->stage_count;
}

static struct piece *runnable_piece(const struct slot *slot)
{
    const struct lane_ops *ops = slot->lane->ops;
    size_t slowest = SIZE_MAX; /* the lowest stage among earlier pieces */
    for (struct piece *piece = slot->first; piece; piece = piece->next) {
        bool ordered = piece->stage < ops->stage_count && ops->stages[piece->stage].ordered;
        if (!piece->busy && !is_finished(slot, piece) && (!ordered || slowest > piece->stage))
            return piece;
        slowest = MIN(slowest, piece->stage);
    }
    return NULL;
}

static struct task task_under_way(struct pump *pump)
{
    for (struct slot *slot = pump->slots; slot; slot = slot->next) {
        if (!slot->lane)
            continue;
        bool may_leave = pump->interleave || slot == pump->slots;
        if (slot->first && may_leave && is_finished(slot, slot->first))
            return (struct task){RELEASE, slot, slot->first};
        if (slot->ended && !slot->first && !slot->freeing && !slot->busy)
            return (struct task){CLOSE, slot, NULL};
        struct piece *piece = runnable_piece(slot);
        if (piece)
            return (struct task){STAGE, slot, piece};
    }
    return (struct task){NOTHING, NULL, NULL};
}

/* The first lane always has room of its own, so later ones that wait their turn cannot starve it. */
static struct task new_task(struct pump *pump)
{
    struct feed *feed = pump->feed;
    bool has_room = pump->pieces < 4 * feed->threads;
    bool may_open =
        pump->next_lane < feed->lane_count && pump->slot_count < atomic_load(&feed->lanes_at_once);
    if (may_open && feed->opens_early)
        return (struct task){OPEN, NULL, NULL};
    for (struct slot *slot = pump->slots; slot; slot = slot->next) {
        if (!slot->busy && !slot->ended && slot->pieces <= feed->threads && (has_room || slot == pump->slots))
            return (struct task){TAKE, slot, NULL};
    }
    return (struct task){may_open && has_room ? OPEN : NOTHING, NULL, NULL};
}

static struct task next_task(struct pump *pump)
{
    if (pump->stopping || pump->failed)
        return (struct task){NOTHING, NULL, NULL};
    struct task task = task_under_way(pump);
    if (task.kind != NOTHING)
        return task;
    if (pump->resting)
        return (struct task){!pump->rested && pump->running == 1 ? REST : NOTHING, NULL, NULL};
    return pump->ready_weight < ready_limit() ? new_task(pump) : task;
}

static void add_runner(struct pump *pump)
{
    struct runner *runner = pump->idle;
    if (!runner)
        return;
    pump->idle = runner->next_idle;
    pump->running++;
    workers_submit(&runner->job);
}

static void add_runner_if_useful(struct pump *pump)
{
    if (pump->idle && next_task(pump).kind != NOTHING)
        add_runner(pump);
}

static void unlock_and_tell(struct pump *pump, bool tells_news)
{
    bool tell = tells_news && pump->has_news && pump->taker_waits;
    pump->has_news &= !tells_news;
    pump->taker_waits &= !tell;
    add_runner_if_useful(pump);
    pthread_mutex_unlock(&pump->lock);
    if (tell)
        pump->hooks.changed(pump->hooks.owner);
}

/* Called once a task has been marked as taken, so that another runner can see what is left. */
static void leave_lock(struct pump *pump)
{
    unlock_and_tell(pump, pump->ready_weight >= WORTH_TELLING || pump->feed->is_live);
}

static void note_failure(struct pump *pump, const struct error *err)
{
    if (!pump->failed)
        pump->err = *err;
    pump->failed = pump->has_news = true;
}

static void on_waited(struct job *job)
{
    struct slot *slot = CONTAINER_OF(job, struct slot, waited);
    struct pump *pump = slot->pump;
    pthread_mutex_lock(&pump->lock);
    slot->busy = false;
    pump->waiting--;
    add_runner(pump);
    pthread_mutex_unlock(&pump->lock);
}

static void open_lane(struct pump *pump)
{
    struct error err;
    struct slot *slot = NEW(struct slot), **end = &pump->slots;
    *slot = (struct slot){.pump = pump, .index = pump->next_lane++, .busy = true, .waited.run = on_waited};
    while (*end)
        end = &(*end)->next;
    *end = slot;
    pump->slot_count++;
    leave_lock(pump);
    struct lane *lane = pump->feed->ops->open_lane(pump->feed, slot->index, &err);
    pthread_mutex_lock(&pump->lock);
    slot->lane = lane;
    slot->busy = false;
    if (!lane)
        note_failure(pump, &err);
}

static void take_piece(struct pump *pump, struct slot *slot)
{
    struct error err;
    struct wait wait;
    struct piece *piece = NULL;
    slot->busy = true;
    leave_lock(pump);
    enum step step = slot->lane->ops->take(slot->lane, &piece, &wait, &err);
    pthread_mutex_lock(&pump->lock);
    slot->busy = step == STEP_WAIT;
    slot->ended = step == STEP_END;
    if (step == STEP_FAILED) {
        note_failure(pump, &err);
    } else if (step == STEP_WAIT) {
        pump->waiting++;
        wait_then_submit(&wait, &slot->waited);
    } else if (step == STEP_DONE) {
        *(slot->first ? &slot->last->next : &slot->first) = piece;
        slot->last = piece;
        slot->pieces++;
        pump->pieces++;
    }
}

static void run_stage(struct pump *pump, struct slot *slot, struct piece *piece)
{
    struct error err;
    const struct lane_ops *ops = slot->lane->ops;
    const struct pump_hooks *hooks = &pump->hooks;
    bool ok = true;
    piece->busy = true;
    leave_lock(pump);
    if (piece->stage < ops->stage_count)
        ok = ops->stages[piece->stage].run(slot->lane, piece, &err);
    else if (hooks->prepare && piece->block)
        hooks->prepare(hooks->owner, piece->block);
    pthread_mutex_lock(&pump->lock);
    piece->busy = false;
    piece->stage++;
    if (!ok)
        note_failure(pump, &err);
}

static void free_piece(struct lane *lane, struct piece *piece)
{
    block_free(piece->block);
    piece->block = NULL;
    lane->ops->free_piece(lane, piece);
}

static void enqueue(struct pump *pump, struct block *block)
{
    block->next = NULL;
    *pump->ready_end = block;
    pump->ready_end = &block->next;
    pump->ready_weight += weight(block);
    pump->has_news = true;
}

static void release_piece(struct pump *pump, struct slot *slot, struct piece *piece)
{
    slot->first = piece->next;
    slot->pieces--;
    pump->pieces--;
    pump->progress += piece->source_bytes;
    if (piece->block && piece->block->place.size) { /* an empty D frame would end the stream */
        if (piece->block->goes_last)
            pump->last_block = piece->block;
        else
            enqueue(pump, piece->block);
        piece->block = NULL;
    }
    slot->freeing++;
    leave_lock(pump);
    free_piece(slot->lane, piece);
    pthread_mutex_lock(&pump->lock);
    slot->freeing--;
}

static void close_lane(struct pump *pump, struct slot *slot)
{
    struct lane *lane = slot->lane;
    slot->lane = NULL;
    slot->busy = true;
    leave_lock(pump);
    lane->ops->close(lane);
    pthread_mutex_lock(&pump->lock);
    struct slot **link = &pump->slots;
    while (*link != slot)
        link = &(*link)->next;
    *link = slot->next;
    pump->slot_count--;
    pump->has_news |= !pump->slots && pump->next_lane == pump->feed->lane_count;
    free(slot);
}

static void rest_block(const struct block *block)
{
    if (block && block->file)
        block->file->ops->rest(block->file);
}

/* Keeps the lock, so that no one takes a block whose descriptor is being closed. */
static void rest_lanes(struct pump *pump)
{
    for (struct slot *slot = pump->slots; slot; slot = slot->next) {
        if (slot->lane && slot->lane->ops->rest)
            slot->lane->ops->rest(slot->lane);
    }
    for (const struct block *block = pump->ready; block; block = block->next)
        rest_block(block);
    rest_block(pump->last_block);
    pump->rested = true;
}

static void run_task(struct pump *pump, struct task task)
{
    if (task.kind == OPEN)
        open_lane(pump);
    else if (task.kind == TAKE)
        take_piece(pump, task.slot);
    else if (task.kind == STAGE)
        run_stage(pump, task.slot, task.piece);
    else if (task.kind == RELEASE)
        release_piece(pump, task.slot, task.piece);
    else if (task.kind == CLOSE)
        close_lane(pump, task.slot);
    else
        rest_lanes(pump);
}

static void destroy(struct pump *pump)
{
    for (struct slot *slot; (slot = pump->slots); free(slot)) {
        pump->slots = slot->next;
        for (struct piece *piece; (piece = slot->first); free_piece(slot->lane, piece))
            slot->first = piece->next;
        if (slot->lane)
            slot->lane->ops->close(slot->lane);
    }
    for (struct block *block; (block = pump->ready); block_free(block))
        pump->ready = block->next;
    block_free(pump->last_block);
    pump->feed->ops->close(pump->feed);
    pump->hooks.stopped(pump->hooks.owner);
    pump_count--;
    pthread_mutex_destroy(&pump->lock);
    free(pump);
}

static void run(struct job *job)
{
    struct runner *runner = CONTAINER_OF(job, struct runner, job);
    struct pump *pump = runner->pump;
    pthread_mutex_lock(&pump->lock);
    for (int turn = 0; turn < TASKS_A_TURN; turn++) {
        struct task task = next_task(pump);
        if (task.kind != NOTHING) {
            run_task(pump, task);
        } else if (pump->has_news) {
            unlock_and_tell(pump, true);
            pthread_mutex_lock(&pump->lock);
        } else {
            runner->next_idle = pump->idle;
            pump->idle = runner;
            bool is_last = --pump->running == 0 && pump->stopping && !pump->waiting;
            pthread_mutex_unlock(&pump->lock);
            if (is_last)
                destroy(pump);
            return;
        }
    }
    unlock_and_tell(pump, true);
    workers_submit(job);
}

struct pump *pump_start(struct feed *feed, const struct pump_hooks *hooks)
{
    struct pump *pump = xcalloc(1, sizeof *pump + feed->threads * sizeof(struct runner));
    pthread_mutex_init(&pump->lock, NULL);
    pump->feed = feed;
    pump->hooks = *hooks;
    pump->ready_end = &pump->ready;
    pump_count++;
    for (size_t i = 0; i < feed->threads; i++) {
        pump->runners[i] = (struct runner){{.run = run}, pump, pump->idle};
        pump->idle = &pump->runners[i];
    }
    pthread_mutex_lock(&pump->lock);
    add_runner(pump);
    pthread_mutex_unlock(&pump->lock);
    return pump;
}

static struct block *dequeue(struct pump *pump, bool is_first)
{
    struct block **link = &pump->ready;
    while (*link && is_first && (*link)->not_first)
        link = &(*link)->next;
    struct block *block = *link;
    if (!block)
        return NULL;
    if (!(*link = block->next))
        pump->ready_end = link;
    pump->ready_weight -= weight(block);
    return block;
}

enum step pump_take(struct pump *pump, bool is_first, struct block **block, struct error *err)
{
    enum step step = STEP_DONE;
    pthread_mutex_lock(&pump->lock);
    bool all_made = !pump->slots && pump->next_lane == pump->feed->lane_count;
    pump->resting = pump->rested = false;
    if (all_made && !pump->ready && pump->last_block) {
        enqueue(pump, pump->last_block);
        pump->last_block = NULL;
    }
    if (pump->failed) {
        *err = pump->err;
        step = STEP_FAILED;
    } else if (!(*block = dequeue(pump, is_first))) {
        step = all_made && !pump->ready ? STEP_END : STEP_WAIT;
        pump->taker_waits = true;
    }
    if (step == STEP_WAIT || pump->ready_weight <= ready_limit() / 2) /* wake for a batch, not for one */
        add_runner_if_useful(pump);
    pthread_mutex_unlock(&pump->lock);
    return step;
}

static void set_flag(struct pump *pump, bool *flag)
{
    pthread_mutex_lock(&pump->lock);
    *flag = true;
    add_runner(pump);
    pthread_mutex_unlock(&pump->lock);
}

void pump_interleave(struct pump *pump)
{
    set_flag(pump, &pump->interleave);
}

void pump_rest(struct pump *pump)
{
    set_flag(pump, &pump->resting);
}

void pump_stop(struct pump *pump)
{
    set_flag(pump, &pump->stopping);
}

uint64_t pump_progress(struct pump *pump)
{
    pthread_mutex_lock(&pump->lock);
    uint64_t progress = pump->progress;
    pthread_mutex_unlock(&pump->lock);
    return progress;
}
