/* What Python calls, apart from starting and stopping the threads. */
#include "internal.h"

#include <fcntl.h>
#include <stdlib.h>
#include <string.h>
#include <sys/eventfd.h>
#include <sys/mman.h>
#include <unistd.h>

int front_abi(void)
{
    return FRONT_ABI;
}

static const _Atomic uint64_t *map_counter(const char *path)
{
    int fd = open(path, O_RDONLY | O_CLOEXEC);
    if (fd < 0)
        return NULL;
    void *map = mmap(NULL, sizeof(uint64_t), PROT_READ, MAP_SHARED, fd, 0);
    close(fd);
    return map == MAP_FAILED ? NULL : map;
}

struct front *front_create(const struct settings *settings)
{
    struct front *f = allocate(NULL, sizeof *f);
    *f = (struct front){
        .lock = PTHREAD_MUTEX_INITIALIZER,
        .log = {.path = duplicate(settings->log_path), .fd = -1},
        .counter = map_counter(settings->counter_path),
        .data_fd = open_without_links(settings->data_directory),
        .quiet_fd = eventfd(0, EFD_CLOEXEC | EFD_NONBLOCK),
        .stop_fd = eventfd(0, EFD_CLOEXEC),
        .inotify_fd = settings->inotify_fd,
        .inotify_mask = settings->inotify_mask,
        .uid = geteuid(),
        .gid = getegid(),
        .real_owners = settings->real_owners,
        .restricts_writes = settings->restricts_writes,
    };
    table_init(&f->table);
    buffer_append(&f->patterns, settings->patterns, settings->patterns_size);
    if (f->counter && f->data_fd >= 0 && f->quiet_fd >= 0 && f->stop_fd >= 0)
        return f;
    front_destroy(f);
    return NULL;
}

void front_destroy(struct front *f)
{
    front_stop(f);
    data_drop_spares(f);
    table_destroy(f);
    log_destroy(f);
    if (f->counter)
        munmap((void *)f->counter, sizeof *f->counter);
    int fds[] = {f->data_fd, f->quiet_fd, f->stop_fd};
    for (size_t i = 0; i < sizeof fds / sizeof *fds; i++) {
        if (fds[i] >= 0)
            close(fds[i]);
    }
    for (unsigned i = 0; i < LISTINGS; i++) {
        free(f->listings[i].entries.bytes);
        free(f->listings[i].names.bytes);
    }
    struct buffer *buffers[] = {&f->scratch, &f->path, &f->reads, &f->watches, &f->taken_watches,
                                &f->patterns, &f->ignorable, &f->ignored};
    for (size_t i = 0; i < sizeof buffers / sizeof *buffers; i++)
        free(buffers[i]->bytes);
    free(f);
}

void front_add_root(struct front *f, const char *path)
{
    node_new(f, NULL, path, ASK);
}

struct shared *front_shared(struct front *f)
{
    return &f->shared;
}

int front_quiet_fd(struct front *f)
{
    return f->quiet_fd;
}

const char *front_take_watches(struct front *f, size_t *size)
{
    free(f->taken_watches.bytes);
    pthread_mutex_lock(&f->lock);
    f->taken_watches = f->watches;
    f->watches = (struct buffer){0};
    pthread_mutex_unlock(&f->lock);
    *size = f->taken_watches.size;
    return f->taken_watches.bytes;
}

void front_enter(struct front *f)
{
    pthread_mutex_lock(&f->lock);
    log_finish_writes(f);
    data_drop_spares(f); /* Python may seal their ids */
}

void front_leave(struct front *f)
{
    pthread_mutex_unlock(&f->lock);
}

const char *front_log(struct front *f)
{
    return f->log.map;
}

void front_clear_log(struct front *f)
{
    log_clear(f);
}

const char *front_take_reads(struct front *f, size_t *size)
{
    *size = f->reads.size;
    f->shared.reads_size = f->reads.size = 0;
    return f->reads.bytes;
}

int front_describe(struct front *f, uint64_t id, struct description *out)
{
    const struct node *node = node_get(f, id);
    if (!node)
        return 0;
    f->scratch.size = 0;
    bool has_name = node_path(f, node, &f->scratch);
    *out = (struct description){
        .ino = node->ino,
        .shown_ino = node->shown_ino,
        .type_bits = node->type_bits,
        .state = has_name || node_is_orphan(f, node) ? node->state : ASK,
        .has_name = has_name,
        .leased = node->leased,
        .path = has_name ? f->scratch.bytes : NULL,
        .target = node->target,
        .facts = node->facts,
    };
    return 1;
}

enum walk { FIND, PLACE, DOUBT };

/* A DOUBT stops at the first name that has no node. Marking that one is enough: Python will hear
 * of its lookup, and nothing below it is leased. */
static struct node *walk(struct front *f, uint64_t root, const char *path, enum walk how)
{
    struct node *node = node_get(f, root);
    f->scratch.size = 0;
    buffer_append(&f->scratch, path, strlen(path) + 1);
    char *rest = *path ? f->scratch.bytes : NULL;
    while (node && rest) {
        const char *name = strsep(&rest, "/");
        struct node *child = node_child(f, node, name);
        if (how == DOUBT && !rest) {
            uint32_t mode = node->facts.mode; /* which a change below it leaves as it is */
            node_reset(f, node, ASK);
            node->facts.mode = mode;
        }
        if (!child && (how == PLACE || (how == DOUBT && node->leased))) {
            child = node_new(f, node, name, ASK);
            rest = how == DOUBT ? NULL : rest;
        }
        node = child;
    }
    return node;
}

uint64_t front_find(struct front *f, uint64_t root, const char *path, int create)
{
    const struct node *node = walk(f, root, path, create ? PLACE : FIND);
    return node ? node->id : 0;
}

void front_doubt(struct front *f, uint64_t root, const char *path)
{
    struct node *node = walk(f, root, path, DOUBT);
    if (node) {
        node_end_lease(f, node);
        node_reset(f, node, ASK);
    }
}

void front_doubt_below(struct front *f, uint64_t id)
{
    struct node *top = node_get(f, id), *node = top ? top->first_child : NULL;
    while (node) {
        node_end_lease(f, node);
        node_reset(f, node, ASK);
        if (node->first_child) {
            node = node->first_child;
            continue;
        }
        while (node != top && !node->next_sibling)
            node = node->parent;
        node = node == top ? NULL : node->next_sibling;
    }
}

void front_identify(struct front *f, uint64_t id, uint64_t ino, uint32_t type_bits)
{
    struct node *node = node_get(f, id);
    if (node) {
        node->ino = ino;
        node->shown_ino = node->shown_ino ? node->shown_ino : ino;
        node->type_bits = (uint16_t)type_bits;
        node->taught = true;
    }
}

void front_count(struct front *f, uint64_t id, int64_t lookups)
{
    struct node *node = node_get(f, id);
    if (node) {
        node->lookups += lookups;
        node_prune(f, node);
    }
}

void front_move(struct front *f, uint64_t id, uint64_t other_id)
{
    struct node *node = node_get(f, id), *other = node_get(f, other_id);
    if (!node || !node->parent || node == other)
        return;
    struct node *directory = node->parent;
    bool had_name = !node_is_orphan(f, node);
    node_unname(f, node);
    node_reset(f, node, ASK);
    if (had_name && directory->leased)
        node_new(f, directory, node->name, ASK); /* or the project's entry would show */
    if (other) {
        directory = other->parent;
        node_unname(f, other);
        node_reset(f, other, ASK);
        node_rename(f, node, directory, other->name);
    }
    node_prune(f, other ? other : node);
}

const char *front_children(struct front *f, uint64_t id, size_t *size)
{
    const struct node *directory = node_get(f, id);
    f->scratch.size = 0;
    for (const struct node *node = directory ? directory->first_child : NULL; node;
         node = node->next_sibling)
        buffer_append(&f->scratch, node->name, strlen(node->name) + 1);
    *size = f->scratch.size;
    return f->scratch.bytes;
}

const char *front_orphan_blobs(struct front *f, size_t *size)
{
    f->scratch.size = 0;
    for (const struct node *node = f->table.limbo.first_child; node; node = node->next_sibling)
        buffer_append(&f->scratch, &node->facts.blob, sizeof node->facts.blob);
    *size = f->scratch.size;
    return f->scratch.bytes;
}

void front_set_ignorable(struct front *f, const unsigned char *patterns, size_t size)
{
    f->ignorable.size = 0;
    buffer_append(&f->ignorable, patterns, size);
}

void front_set_ignored(struct front *f, const void *ids, size_t size)
{
    f->ignored.size = 0;
    buffer_append(&f->ignored, ids, size);
}

static void set_state(struct front *f, struct node *node, enum state state)
{
    if (node->state != state)
        node_reset(f, node, state);
    node_prune(f, node);
}

void front_lease(struct front *f, uint64_t id, const char *host, uint32_t flags)
{
    struct node *directory = node_get(f, id);
    if (!directory)
        return;
    node_end_lease(f, directory);
    directory->leased = directory->taught = true;
    directory->host = duplicate(host);
    directory->lease_flags = (uint8_t)flags;
    directory->vouched_ns = 0;
    for (struct node *node = directory->first_child, *next; node; node = next) {
        next = node->next_sibling;
        set_state(f, node, LOWER);
    }
}

void front_vouch(struct front *f, uint64_t id, int64_t until_ns, int untracked)
{
    struct node *directory = node_get(f, id);
    if (!directory)
        return;
    directory->vouched_ns = until_ns;
    directory->lease_flags &= (uint8_t)~UNTRACKED;
    directory->lease_flags |= untracked ? UNTRACKED : 0;
}

void front_mark(struct front *f, uint64_t id, const char *names, size_t size, uint32_t state)
{
    struct node *directory = node_get(f, id);
    for (const char *name = names; directory && name < names + size; name += strlen(name) + 1) {
        struct node *node = node_child(f, directory, name);
        set_state(f, node ? node : node_new(f, directory, name, state), state);
    }
}

void front_teach(struct front *f, uint64_t id, uint32_t state, const struct facts *facts,
                 const char *target)
{
    struct node *node = node_get(f, id);
    if (!node)
        return;
    node_reset(f, node, state);
    node->taught = node->covers = true;
    node->target = duplicate(target);
    if (facts)
        node->facts = *facts;
}
