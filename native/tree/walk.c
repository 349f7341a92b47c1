/* The stat walk, on several threads.
 *
 * The output is, for each directory: a `struct head`, the path, and the records sorted by name. A
 * size of -1 leaves the directory and all below it to the caller: it could not be read, is too
 * deep, or changed under the walk.
 *
 * A command may swap a directory for a symlink at any moment, so one that is opened by its path
 * counts only if it is the inode that its parent listed.
 */
#include "tree.h"

#include <dirent.h>
#include <errno.h>
#include <limits.h>
#include <pthread.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

struct buffer {
    char *data;
    size_t size, capacity;
    bool failed;
};

struct head {
    uint32_t length; /* of the path */
    int32_t size;    /* of the records */
    int64_t mtime_ns, ctime_ns;
    int64_t newest_ns; /* the latest time in any of the records */
};

struct job {
    struct job *next;
    dev_t dev;
    ino_t ino;
    int depth;
    size_t length;
    char path[];
};

struct walk {
    int root, max_depth;
    pthread_mutex_t lock; /* guards the fields below */
    pthread_cond_t changed;
    struct job *jobs;
    int working;
};

struct worker {
    pthread_t thread;
    struct walk *walk;
    struct buffer output, names, order;
    struct job *found; /* subdirectories of the directory in hand */
};

static void append(struct buffer *buffer, const void *data, size_t size)
{
    if (buffer->failed || size == 0)
        return;
    if (buffer->size + size > buffer->capacity) {
        size_t capacity = 2 * (buffer->size + size) + 4096;
        char *grown = realloc(buffer->data, capacity);
        if (!grown) {
            buffer->failed = true;
            return;
        }
        buffer->data = grown;
        buffer->capacity = capacity;
    }
    memcpy(buffer->data + buffer->size, data, size);
    buffer->size += size;
}

static struct job *new_job(const struct job *parent, const char *name, const struct stat *st)
{
    size_t prefix = parent && parent->length ? parent->length + 1 : 0;
    size_t length = prefix + strlen(name);
    struct job *job = malloc(sizeof *job + length + 1);
    if (!job)
        return NULL;
    *job = (struct job){NULL, st->st_dev, st->st_ino, parent ? parent->depth + 1 : 0, length};
    if (prefix) {
        memcpy(job->path, parent->path, parent->length);
        job->path[parent->length] = '/';
    }
    memcpy(job->path + prefix, name, length - prefix + 1);
    return job;
}

static void drop_jobs(struct job **jobs)
{
    while (*jobs) {
        struct job *next = (*jobs)->next;
        free(*jobs);
        *jobs = next;
    }
}

static int by_name(const void *a, const void *b)
{
    return strcmp(*(char *const *)a, *(char *const *)b);
}

static void add_name(struct worker *worker, const char *name)
{
    if (strcmp(name, ".") != 0 && strcmp(name, "..") != 0)
        append(&worker->names, name, strlen(name) + 1);
}

static bool read_names(struct worker *worker, int fd)
{
#ifdef __GLIBC__
    /* A DIR costs three more system calls and an allocation, which doubles a small directory. */
    _Alignas(struct dirent64) char entries[32768];
    ssize_t size;
    while ((size = getdents64(fd, entries, sizeof entries)) > 0) {
        for (ssize_t at = 0; at < size;) {
            const struct dirent64 *entry = (const void *)(entries + at);
            add_name(worker, entry->d_name);
            at += entry->d_reclen;
        }
    }
    return size == 0;
#else
    int copy = fcntl(fd, F_DUPFD_CLOEXEC, 0);
    DIR *directory = copy < 0 ? NULL : fdopendir(copy);
    if (!directory) {
        if (copy >= 0)
            close(copy);
        return false;
    }
    for (const struct dirent *entry; errno = 0, (entry = readdir(directory));)
        add_name(worker, entry->d_name);
    bool complete = errno == 0;
    closedir(directory);
    return complete;
#endif
}

/* Packs a directory's `user.` attributes as deltabox_fs/xattrs.py does. Returns the length, or -1. */
static ssize_t pack_xattrs(int fd, char *packed, size_t room)
{
    char names[2048], *sorted[sizeof names / 2];
    ssize_t size = flistxattr(fd, names, sizeof names);
    if (size < 0)
        return errno == ERANGE ? -1 : 0;
    size_t count = 0, used = 0;
    for (char *name = names; name < names + size; name += strlen(name) + 1)
        if (strncmp(name, "user.", 5) == 0)
            sorted[count++] = name;
    qsort(sorted, count, sizeof *sorted, by_name);
    for (size_t i = 0; i < count; i++) {
        uint16_t length;
        size_t named = strlen(sorted[i]) + 1, value = used + named + sizeof length;
        if (value >= room || (size = fgetxattr(fd, sorted[i], packed + value, room - value)) < 0)
            return -1;
        length = (uint16_t)size;
        memcpy(packed + used, sorted[i], named);
        memcpy(packed + used + named, &length, sizeof length);
        used = value + length;
    }
    return (ssize_t)used;
}

static bool add_record(struct worker *worker, const struct job *job, int fd, const char *name,
                       struct head *head)
{
    struct stat st;
    char target[PATH_MAX];
    if (fstatat(fd, name, &st, AT_SYMLINK_NOFOLLOW) != 0)
        return errno == ENOENT;
    struct record record = record_of(&st);
    record.name_length = (uint16_t)strlen(name);
    int64_t later = record.mtime_ns > record.ctime_ns ? record.mtime_ns : record.ctime_ns;
    head->newest_ns = later > head->newest_ns ? later : head->newest_ns;
    if (S_ISLNK(st.st_mode)) {
        ssize_t length = readlinkat(fd, name, target, sizeof target);
        if (length < 0 || length == (ssize_t)sizeof target)
            return false;
        record.target_length = (uint16_t)length;
    } else if (S_ISDIR(st.st_mode)) {
        int opened = openat(fd, name, DIRECTORY_FLAGS);
        ssize_t length = opened < 0 ? 0 : pack_xattrs(opened, target, sizeof target);
        if (opened >= 0)
            close(opened);
        if (length < 0)
            return false;
        record.target_length = (uint16_t)length;
        struct job *inner = new_job(job, name, &st);
        if (!inner)
            return false;
        inner->next = worker->found;
        worker->found = inner;
    }
    append(&worker->output, &record, sizeof record);
    append(&worker->output, name, record.name_length);
    append(&worker->output, target, record.target_length);
    return true;
}

static bool add_records(struct worker *worker, const struct job *job, int fd, struct head *head)
{
    struct stat st;
    if (fstat(fd, &st) != 0 || st.st_dev != job->dev || st.st_ino != job->ino)
        return false;
    head->mtime_ns = nanoseconds(st.st_mtim);
    head->ctime_ns = nanoseconds(st.st_ctim);
    worker->names.size = worker->order.size = 0;
    if (!read_names(worker, fd) || worker->names.failed)
        return false;
    for (size_t at = 0; at < worker->names.size; at += strlen(worker->names.data + at) + 1) {
        char *name = worker->names.data + at;
        append(&worker->order, &name, sizeof name);
    }
    if (worker->order.failed)
        return false;
    char **names = (void *)worker->order.data;
    size_t count = worker->order.size / sizeof *names;
    if (count > 1)
        qsort(names, count, sizeof *names, by_name);
    for (size_t i = 0; i < count; i++)
        if (!add_record(worker, job, fd, names[i], head))
            return false;
    return true;
}

static void list_directory(struct worker *worker, const struct job *job)
{
    struct buffer *output = &worker->output;
    struct head head = {(uint32_t)job->length, -1, 0, 0, 0};
    size_t start = output->size;
    append(output, &head, sizeof head);
    append(output, job->path, job->length);
    size_t records = output->size;

    int fd = -1;
    if (job->depth <= worker->walk->max_depth)
        fd = openat(worker->walk->root, job->length ? job->path : ".", DIRECTORY_FLAGS);
    bool listed = fd >= 0 && add_records(worker, job, fd, &head);
    if (fd >= 0)
        close(fd);

    if (!listed || output->failed || output->size - records > INT32_MAX) {
        output->size = records;
        drop_jobs(&worker->found);
    } else {
        head.size = (int32_t)(output->size - records);
        memcpy(output->data + start, &head, sizeof head);
    }
}

static void *work(void *argument)
{
    struct worker *worker = argument;
    struct walk *walk = worker->walk;
    pthread_mutex_lock(&walk->lock);
    while (walk->jobs || walk->working) {
        struct job *job = walk->jobs;
        if (!job) {
            pthread_cond_wait(&walk->changed, &walk->lock);
            continue;
        }
        walk->jobs = job->next;
        walk->working++;
        pthread_mutex_unlock(&walk->lock);
        list_directory(worker, job);
        free(job);
        pthread_mutex_lock(&walk->lock);
        walk->working--;
        while ((job = worker->found)) {
            worker->found = job->next;
            job->next = walk->jobs;
            walk->jobs = job;
        }
        pthread_cond_broadcast(&walk->changed);
    }
    pthread_mutex_unlock(&walk->lock);
    return NULL;
}

/* Returns the output, for tree_free, or NULL if there is none: the caller then walks by itself. */
EXPORT char *tree_walk(int root, int max_depth, int threads, size_t *size)
{
    struct stat st;
    struct walk walk = {root, max_depth, PTHREAD_MUTEX_INITIALIZER, PTHREAD_COND_INITIALIZER, NULL, 0};
    if (fstat(root, &st) != 0 || !(walk.jobs = new_job(NULL, "", &st)))
        return NULL;

    struct worker workers[MAX_THREADS] = {{.walk = &walk}};
    int started = 1;
    for (; started < threads && started < MAX_THREADS; started++) {
        workers[started].walk = &walk;
        if (pthread_create(&workers[started].thread, NULL, work, &workers[started]) != 0)
            break;
    }
    work(&workers[0]);

    struct buffer *output = &workers[0].output;
    for (int i = 0; i < started; i++) {
        if (i > 0) {
            pthread_join(workers[i].thread, NULL);
            output->failed |= workers[i].output.failed;
            append(output, workers[i].output.data, workers[i].output.size);
            free(workers[i].output.data);
        }
        free(workers[i].names.data);
        free(workers[i].order.data);
    }
    if (output->failed) {
        free(output->data);
        return NULL;
    }
    *size = output->size;
    return output->data;
}

EXPORT void tree_free(char *output)
{
    free(output);
}
