/* Filling many directories of a new copy at once.
 *
 * It copies only what is ordinary: a subdirectory, a symlink, or a small file that has one name and
 * is still what the listing says. It leaves anything else, and anything that fails, to the caller,
 * so it has no errors of its own. Nobody else writes the copy yet.
 */
#include "tree.h"

#include <limits.h>
#include <pthread.h>
#include <stdatomic.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>
#ifdef __APPLE__
#include <sys/clonefile.h>
#else
#include <sys/ioctl.h>
#define FICLONE _IOW(0x94, 9, int)
#endif

/* These three are as in deltabox_fs/clone/native.py. */
enum { KEEP_NONE, KEEP_CHEAP, KEEP_ALL };
enum { LEFT = -2, DONE = -1 }; /* in `outcomes`; from 0 up: done, and at that offset of the pack */

struct job {
    const char *path, *records;
    int64_t size, mode, keep;
    int64_t first; /* its place in `outcomes`: the directory's own, then one for each record */
};

struct batch {
    int64_t source, target, pack; /* descriptors; -1 if there is no target, or no pack */
    int64_t small_bytes, pack_bytes;
    _Atomic int64_t pack_size;
    const struct job *jobs;
    int64_t count;
    int64_t *outcomes;
    _Atomic int64_t next, cannot_reflink;
};

struct place {
    int source, target;
    char *buffer;
    int64_t keep;
};

static bool has_user_xattrs(int fd)
{
    char names[1024];
    ssize_t size = flistxattr(fd, names, sizeof names);
    if (size < 0)
        return flistxattr(fd, NULL, 0) > 0;
    return size > 0 && memmem(names, (size_t)size, "user.", 5);
}

static bool has_xattrs(int fd)
{
#ifdef __APPLE__
    return flistxattr(fd, NULL, 0) > 0;
#else
    return has_user_xattrs(fd);
#endif
}

static bool read_all(int fd, char *buffer, int64_t size)
{
    return size == 0 || pread(fd, buffer, (size_t)size, 0) == size;
}

#ifdef __APPLE__
static bool make_file(struct batch *batch, const struct place *place, const char *name, int source,
                      const struct stat *st, bool is_read)
{
    (void)batch, (void)is_read;
    if (st->st_mode & (S_ISUID | S_ISGID)) /* a clone loses them */
        return false;
    return fclonefileat(source, place->target, name, CLONE_NOFOLLOW | CLONE_NOOWNERCOPY) == 0;
}
#else
static bool make_file(struct batch *batch, const struct place *place, const char *name, int source,
                      const struct stat *st, bool is_read)
{
    if (has_xattrs(source))
        return false;
    int fd = openat(place->target, name, O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, 0600);
    if (fd < 0)
        return false;
    bool made = st->st_size == 0;
    if (!made && !batch->cannot_reflink && !(made = ioctl(fd, FICLONE, source) == 0))
        batch->cannot_reflink = 1;
    if (!made && (is_read || read_all(source, place->buffer, st->st_size)))
        made = write(fd, place->buffer, (size_t)st->st_size) == st->st_size;
    made = made && fchmod(fd, st->st_mode & 07777) == 0 &&
           futimens(fd, (struct timespec[]){st->st_mtim, st->st_mtim}) == 0;
    made = close(fd) == 0 && made;
    if (!made)
        unlinkat(place->target, name, 0);
    return made;
}
#endif

static int64_t copy_open_file(struct batch *batch, const struct place *place, const char *name,
                              const struct record *listed, int fd)
{
    struct stat st;
    if (fstat(fd, &st) != 0)
        return LEFT;
    struct record found = record_of(&st);
    found.name_length = listed->name_length;
    if (memcmp(&found, listed, sizeof found) != 0)
        return LEFT;

    int64_t outcome = DONE;
    if (place->keep != KEEP_NONE && batch->pack_size + found.size <= batch->pack_bytes) {
#ifdef __APPLE__ /* elsewhere make_file leaves such a file */
        if (has_user_xattrs(fd))
            return LEFT;
#endif
        if ((place->keep == KEEP_ALL && has_xattrs(fd)) || !read_all(fd, place->buffer, found.size))
            return LEFT;
        outcome = atomic_fetch_add(&batch->pack_size, found.size);
        if (pwrite((int)batch->pack, place->buffer, (size_t)found.size, outcome) != found.size)
            return LEFT;
    } else if (place->keep == KEEP_ALL) {
        return LEFT;
    }
    if (place->target >= 0 && !make_file(batch, place, name, fd, &st, outcome >= 0))
        return LEFT;
    return outcome;
}

static int64_t copy_entry(struct batch *batch, const struct place *place, const struct record *record,
                          const char *text)
{
    char name[PATH_MAX], target[PATH_MAX];
    if (record->name_length >= sizeof name || record->target_length >= sizeof target)
        return LEFT;
    memcpy(name, text, record->name_length);
    name[record->name_length] = '\0';

    if (S_ISDIR(record->mode))
        return place->target < 0 || mkdirat(place->target, name, 0700) == 0 ? DONE : LEFT;
    if (S_ISLNK(record->mode) && place->target >= 0 && record->mtime_ns >= 0) {
        struct timespec time = {record->mtime_ns / 1000000000, record->mtime_ns % 1000000000};
        memcpy(target, text + record->name_length, record->target_length);
        target[record->target_length] = '\0';
        if (symlinkat(target, place->target, name) != 0)
            return LEFT;
        utimensat(place->target, name, (struct timespec[]){time, time}, AT_SYMLINK_NOFOLLOW);
        return DONE;
    }
    if (!S_ISREG(record->mode) || record->linked || record->size > batch->small_bytes)
        return LEFT;
    int fd = openat(place->source, name, O_RDONLY | O_NOFOLLOW | O_NONBLOCK | O_CLOEXEC);
    if (fd < 0)
        return LEFT;
    int64_t outcome = copy_open_file(batch, place, name, record, fd);
    close(fd);
    return outcome;
}

static void fill(struct batch *batch, const struct job *job, const struct place *place)
{
    int64_t *outcome = batch->outcomes + job->first;
    bool complete = true;
    for (const char *at = job->records; at < job->records + job->size;) {
        struct record record;
        memcpy(&record, at, sizeof record);
        at += sizeof record;
        complete &= (*++outcome = copy_entry(batch, place, &record, at)) != LEFT;
        at += record.name_length + record.target_length;
    }
    struct stat st;
    if (complete && place->target >= 0)
        complete = !has_xattrs(place->source) && fstat(place->source, &st) == 0 &&
                   fchmod(place->target, (mode_t)(job->mode & 07777)) == 0 &&
                   futimens(place->target, (struct timespec[]){st.st_mtim, st.st_mtim}) == 0;
    batch->outcomes[job->first] = complete ? DONE : LEFT;
}

static void *work(void *argument)
{
    struct batch *batch = argument;
    char *buffer = malloc((size_t)batch->small_bytes);
    for (int64_t next; buffer && (next = batch->next++) < batch->count;) {
        const struct job *job = &batch->jobs[next];
        struct place place = {openat((int)batch->source, job->path, DIRECTORY_FLAGS), -1, buffer, job->keep};
        if (place.source < 0)
            continue;
        if (batch->target >= 0)
            place.target = openat((int)batch->target, job->path, DIRECTORY_FLAGS);
        if (batch->target < 0 || place.target >= 0)
            fill(batch, job, &place);
        if (place.target >= 0)
            close(place.target);
        close(place.source);
    }
    free(buffer);
    return NULL;
}

/* Every job's directory exists already, and every outcome starts as LEFT. */
EXPORT void tree_copy(struct batch *batch, int threads)
{
    pthread_t others[MAX_THREADS];
    int started = 0;
    while (started + 1 < threads && started + 1 < batch->count && started < MAX_THREADS &&
           pthread_create(&others[started], NULL, work, batch) == 0)
        started++;
    work(batch);
    while (started)
        pthread_join(others[--started], NULL);
}
