/* The fast log: what was done here, for deltabox_fs/delta/fastlog.py to take into the journal.
 *
 * It is a shared mapping of a file, so an append needs no system call and still outlives kill -9.
 * A record is logged before its request is answered, and exists once its first word is stored.
 */
#include "internal.h"

#include <fcntl.h>
#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <unistd.h>

#define GROWTH (128 * 1024)
#define MOST (8 * 1024 * 1024) /* past this, requests go to Python, which empties the log */

enum operation { CREATE = 1, STATE, REMOVE, REMOVE_PROJECT_ENTRY, RENAME, KEEP, LINK };

struct head {
    uint16_t length, operation;
    uint32_t checksum; /* the sum of the 32-bit words that follow; only a power cut can break it */
};

struct record {
    struct head head;
    uint64_t sequence, inode_id, blob, size;
    int64_t mtime, atime, ctime;
    uint16_t mode, writing, first_length, second_length;
};

static bool reserve(struct front *f, size_t length)
{
    struct log *log = &f->log;
    size_t closing = (log->writing.size / sizeof(uint64_t) + 1) * sizeof(struct record);
    size_t needed = f->shared.log_size + length + closing + sizeof(struct head);
    if (needed <= log->capacity)
        return true;
    if (log->fd < 0 &&
        (log->fd = open(log->path, O_RDWR | O_CREAT | O_TRUNC | O_CLOEXEC, 0600)) < 0)
        return false;
    if (!log->map) {
        void *map = mmap(NULL, MOST, PROT_READ | PROT_WRITE, MAP_SHARED, log->fd, 0);
        if (map == MAP_FAILED)
            return false;
        log->map = map;
    }
    /* With the blocks allocated first, a full disk is an error here and not a SIGBUS later. */
    if (needed > MOST || posix_fallocate(log->fd, (off_t)log->capacity, GROWTH))
        return false;
    log->capacity += GROWTH;
    return true;
}

static void store(struct front *f, enum operation operation, struct record record, size_t length,
                  const char *first, const char *second)
{
    char *start = f->log.map + f->shared.log_size;
    record.sequence = f->shared.next_id++;
    memset(start + sizeof record.head, 0, length); /* which also ends the log after this record */
    memcpy(start, &record, sizeof record);
    memcpy(start + sizeof record, first, record.first_length);
    memcpy(start + sizeof record + record.first_length, second, record.second_length);
    struct head head = {(uint16_t)length, (uint16_t)operation, 0};
    for (size_t offset = sizeof head; offset < length; offset += sizeof(uint32_t)) {
        uint32_t word;
        memcpy(&word, start + offset, sizeof word);
        head.checksum += word;
    }
    uint64_t word;
    memcpy(&word, &head, sizeof word);
    atomic_store_explicit((_Atomic uint64_t *)(void *)start, word, memory_order_release);
    f->shared.log_size += length;
}

static bool append(struct front *f, enum operation operation, struct record record,
                   const char *first, const char *second)
{
    size_t first_length = strlen(first), second_length = strlen(second);
    size_t length = (sizeof record + first_length + second_length + 7) & ~(size_t)7;
    if (length > UINT16_MAX || !reserve(f, length))
        return false;
    record.first_length = (uint16_t)first_length;
    record.second_length = (uint16_t)second_length;
    store(f, operation, record, length, first, second);
    return true;
}

static struct record record_of(const struct facts *facts, bool writing)
{
    return (struct record){
        .inode_id = facts->inode_id,
        .blob = facts->blob,
        .size = facts->size,
        .mtime = facts->mtime,
        .atime = facts->atime,
        .ctime = facts->ctime,
        .mode = (uint16_t)facts->mode,
        .writing = writing,
    };
}

/* Appends to `f->path` the path of a name in a directory, and a NUL. */
static bool add_path(struct front *f, const struct node *directory, const char *name)
{
    size_t start = f->path.size;
    if (!node_path(f, directory, &f->path))
        return false;
    if (f->path.size == start + 1)
        f->path.size--;
    else
        f->path.bytes[f->path.size - 1] = '/';
    buffer_append(&f->path, name, strlen(name) + 1);
    return true;
}

static bool set_path(struct front *f, const struct node *directory, const char *name)
{
    f->path.size = 0;
    return add_path(f, directory, name);
}

bool log_create(struct front *f, const struct node *directory, const char *name,
                const struct facts *facts, const char *target)
{
    return set_path(f, directory, name) &&
           append(f, CREATE, record_of(facts, false), f->path.bytes, target ? target : "");
}

bool log_state(struct front *f, struct node *node, const struct facts *facts, bool writing)
{
    if (!append(f, STATE, record_of(facts, writing), "", ""))
        return false;
    if (writing && !node->writing)
        buffer_append(&f->log.writing, &node->id, sizeof node->id);
    node->writing = writing;
    return true;
}

/* With an inode id, the kept data file is that inode's too. With no data file, it borrows. */
bool log_keep(struct front *f, const struct node *node, uint64_t ino, const struct facts *facts)
{
    char identity[48];
    snprintf(identity, sizeof identity, "%" PRIu64 " %u %u", ino, facts->uid, facts->gid);
    return set_path(f, node->parent, node->name) &&
           append(f, KEEP, record_of(facts, false), f->path.bytes, identity);
}

/* The state of a file whose names change. */
static struct record renamed(const struct node *file, int64_t now)
{
    struct record record = record_of(&file->facts, file->writing);
    record.ctime = now;
    return record;
}

bool log_link(struct front *f, const struct node *file, const struct node *directory,
              const char *name, int64_t now)
{
    return set_path(f, directory, name) && append(f, LINK, renamed(file, now), f->path.bytes, "");
}

bool log_remove(struct front *f, const struct node *node, const struct node *file, int64_t now)
{
    return set_path(f, node->parent, node->name) &&
           append(f, REMOVE, renamed(file, now), f->path.bytes, "");
}

bool log_remove_project_entry(struct front *f, const struct node *node, const struct stat *st,
                              const char *target, int64_t now)
{
    struct record record = {
        .blob = st->st_ino,
        .size = (uint64_t)st->st_size,
        .mode = (uint16_t)st->st_mode,
        .mtime = nanoseconds(st->st_mtim),
        .atime = now,
        .ctime = nanoseconds(st->st_ctim),
    };
    return set_path(f, node->parent, node->name) &&
           append(f, REMOVE_PROJECT_ENTRY, record, f->path.bytes, target);
}

bool log_rename(struct front *f, const struct node *node, const struct node *file,
                const struct node *directory, const char *name, int64_t now)
{
    if (!set_path(f, node->parent, node->name))
        return false;
    size_t second = f->path.size;
    return add_path(f, directory, name) &&
           append(f, RENAME, renamed(file, now), f->path.bytes, f->path.bytes + second);
}

void log_finish_writes(struct front *f)
{
    struct buffer *ids = &f->log.writing;
    for (size_t offset = 0; offset < ids->size; offset += sizeof(uint64_t)) {
        uint64_t id;
        memcpy(&id, ids->bytes + offset, sizeof id);
        struct node *node = node_get(f, id);
        if (node && node->writing) {
            node->writing = false;
            store(f, STATE, record_of(&node->facts, false), sizeof(struct record), "", "");
        }
    }
    ids->size = 0;
}

void log_clear(struct front *f)
{
    struct log *log = &f->log;
    if (f->shared.log_size)
        atomic_store((_Atomic uint64_t *)(void *)log->map, 0);
    f->shared.log_size = 0;
    if (log->capacity > GROWTH && !ftruncate(log->fd, GROWTH))
        log->capacity = GROWTH;
}

void log_destroy(struct front *f)
{
    struct log *log = &f->log;
    if (log->map)
        munmap(log->map, MOST);
    if (log->fd >= 0) {
        if (!f->shared.log_size)
            unlink(log->path);
        close(log->fd);
    }
    free(log->path);
    free(log->writing.bytes);
}
