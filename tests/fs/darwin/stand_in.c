/* Darwin's signatures, flags and error numbers, over Linux's system calls.
 *
 * It checks that the ctypes layer passes what Apple's headers ask for. It cannot show how a Mac
 * behaves. Variables named `stand_in_*` are the test's controls.
 */
#define _GNU_SOURCE
#include <dirent.h>
#include <errno.h>
#include <pthread.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/sendfile.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <sys/xattr.h>
#include <unistd.h>

enum { DARWIN_AT_FDCWD = -2, LINUX_AT_FDCWD = -100, CREATE_NEW = 01 | 0100 | 0200 };

int stand_in_errno, stand_in_clones, stand_in_full_syncs, stand_in_objects;
#ifdef SILENT /* where no test emits events, a stream must not start: the watcher then walks */
int stand_in_starts;
#else
int stand_in_starts = 1;
#endif
uint64_t stand_in_uuid = 1, stand_in_current_id = 100, stand_in_since;
uint32_t stand_in_flags;
char stand_in_path[4096];

static int fail(int number)
{
    errno = number;
    return -1;
}

static int at(int fd)
{
    return fd == DARWIN_AT_FDCWD ? LINUX_AT_FDCWD : fd < 0 ? -1 : fd;
}

int fclonefileat(int source, int directory, const char *name, uint32_t flags)
{
    struct stat st;
    if (stand_in_errno)
        return fail(stand_in_errno);
    if (flags & ~7u || !(flags & 1) || fstat(source, &st) || !S_ISREG(st.st_mode))
        return fail(22);
    int clone = (int)syscall(SYS_openat, at(directory), name, CREATE_NEW, 0600);
    if (clone < 0)
        return -1;
    off_t offset = 0;
    while (sendfile(clone, source, &offset, 1 << 30) > 0)
        continue;
    char names[4096], value[4096];
    for (ssize_t all = flistxattr(source, names, sizeof names), i = 0; i < all;
         i += (ssize_t)strlen(names + i) + 1)
        fsetxattr(clone, names + i, value, (size_t)fgetxattr(source, names + i, value, 4096), 0);
    fchmod(clone, st.st_mode & 01777);
    futimens(clone, (struct timespec[]){st.st_atim, st.st_mtim});
    stand_in_clones++;
    return close(clone);
}

int renameatx_np(int from, const char *old, int to, const char *new, unsigned flags)
{
    if (stand_in_errno)
        return fail(stand_in_errno);
    if (flags != 0x2 && flags != 0x4)
        return fail(22);
    return (int)syscall(SYS_renameat2, at(from), old, at(to), new, flags == 0x2 ? 2 : 1);
}

/* Only the name, as its directory lists it. */
int getattrlistat(int directory, const char *name, const uint32_t *wanted, uint32_t *found,
                  size_t size, unsigned long options)
{
    struct stat st;
    uint32_t length = (uint32_t)strlen(name) + 1;
    if (wanted[0] != 5 || wanted[1] != 1 || options != 1 || size < 12 + length)
        return fail(22);
    if (stand_in_errno || fstatat(at(directory), name, &st, 0x100))
        return fail(stand_in_errno ? stand_in_errno : errno);
    memcpy(found, (uint32_t[]){12 + length, 8, length}, 12);
    DIR *all = fdopendir((int)syscall(SYS_openat, at(directory), ".", 0));
    for (struct dirent *each; (each = readdir(all));)
        if (strcasecmp(each->d_name, name) == 0)
            memcpy(found + 3, each->d_name, length);
    return closedir(all);
}

int fcntl(int fd, int command, ...)
{
    if (stand_in_errno || command != 51)
        return fail(stand_in_errno ? stand_in_errno : 22);
    stand_in_full_syncs++;
    return fsync(fd);
}

int sandbox_check(int pid, const char *operation, int filter)
{
    return pid <= 0 || operation || filter ? -1 : 0;
}

int proc_listpids(uint32_t kind, uint32_t user, int *pids, int size)
{
    int count = 0;
    DIR *all = opendir("/proc");
    struct stat st;
    for (struct dirent *each; kind == 4 && count < size / 4 && (each = readdir(all));)
        if (atoi(each->d_name) && !fstatat(dirfd(all), each->d_name, &st, 0) && st.st_uid == user)
            pids[count++] = atoi(each->d_name);
    closedir(all);
    return 4 * count;
}

/* Only the list of descriptors, each called a file's. */
int proc_pidinfo(int pid, int flavor, uint64_t unused, int (*fds)[2], int size)
{
    char path[32];
    int count = 0;
    sprintf(path, "/proc/%d/fd", pid);
    DIR *all = flavor == 1 && !unused ? opendir(path) : NULL;
    for (struct dirent *each; all && count < size / 8 && (each = readdir(all));)
        if (each->d_name[0] != '.')
            memcpy(fds[count++], (int[]){atoi(each->d_name), 1}, 8);
    return all ? closedir(all), 8 * count : 0;
}

int proc_pidfdinfo(int pid, int fd, int flavor, char *info, int size)
{
    char path[48];
    struct stat link, file;
    sprintf(path, "/proc/%d/fd/%d", pid, fd);
    if (flavor != 1 || size != 176 || lstat(path, &link) || stat(path, &file))
        return 0;
    memcpy(info, &(uint32_t){link.st_mode & S_IWUSR ? 2 : 1}, 4);
    memcpy(info + 24, &(uint32_t){(uint32_t)file.st_dev}, 4);
    memcpy(info + 32, &file.st_ino, 8);
    return size;
}

/* Every object is counted, so that a test can see a missing or a double release. */
static void *object(size_t size)
{
    stand_in_objects++;
    return calloc(1, size);
}

void CFRelease(void *made)
{
    stand_in_objects--;
    free(made);
}

const char kCFTypeArrayCallBacks[40];

char *CFStringCreateWithFileSystemRepresentation(void *allocator, const char *path)
{
    return allocator ? NULL : strcpy(object(strlen(path) + 1), path);
}

char *CFArrayCreate(void *allocator, const char **values, long count, const void *callbacks)
{
    if (allocator || count < 1 || callbacks != kCFTypeArrayCallBacks)
        return NULL;
    return strcpy(object(strlen(values[count - 1]) + 1), values[count - 1]);
}

struct uuid {
    uint8_t bytes[16];
};

struct uuid *FSEventsCopyUUIDForDevice(int32_t device)
{
    (void)device;
    return stand_in_uuid ? memcpy(object(sizeof(struct uuid)), &stand_in_uuid, 8) : NULL;
}

struct uuid CFUUIDGetUUIDBytes(const struct uuid *uuid)
{
    return *uuid;
}

uint64_t FSEventsGetCurrentEventId(void)
{
    return stand_in_current_id;
}

void *dispatch_queue_create(const char *label, void *attributes)
{
    return label && !attributes ? object(1) : NULL;
}

void dispatch_release(void *queue)
{
    CFRelease(queue);
}

typedef void (*callback_t)(void *, void *, size_t, char **, const uint32_t *, const uint64_t *);

struct stream {
    callback_t callback;
    void *queue;
    int started;
};

enum { CAPACITY = 20000 };
static char *paths[CAPACITY];
static uint32_t event_flags[CAPACITY];
static uint64_t ids[CAPACITY];
static size_t queued;

void stand_in_emit(const char *path, uint32_t flags)
{
    paths[queued] = strdup(path);
    event_flags[queued] = flags;
    ids[queued++] = ++stand_in_current_id;
}

struct stream *FSEventStreamCreate(void *allocator, callback_t callback, void *context,
                                   const char *array, uint64_t since, double latency, uint32_t flags)
{
    if (allocator || context || !(latency > 0 && latency < 1))
        return NULL;
    struct stream *stream = object(sizeof *stream);
    stream->callback = callback;
    stand_in_since = since;
    stand_in_flags = flags;
    strcpy(stand_in_path, array);
    return stream;
}

void FSEventStreamSetDispatchQueue(struct stream *stream, void *queue)
{
    stream->queue = queue;
}

unsigned char FSEventStreamStart(struct stream *stream)
{
    return (unsigned char)(stream->started = stream->queue && stand_in_starts);
}

static void *deliver(void *argument)
{
    struct stream *stream = argument;
    stream->callback(stream, NULL, queued, paths, event_flags, ids);
    while (queued)
        free(paths[--queued]);
    return NULL;
}

/* As a dispatch queue does, it calls back on a thread that Python has never seen. */
void FSEventStreamFlushSync(struct stream *stream)
{
    pthread_t thread;
    if (stream->started && queued && pthread_create(&thread, NULL, deliver, stream) == 0)
        pthread_join(thread, NULL);
}

void FSEventStreamStop(struct stream *stream)
{
    stream->started = 0;
}

void FSEventStreamInvalidate(struct stream *stream)
{
    if (!stream->started)
        stream->queue = NULL;
}

void FSEventStreamRelease(struct stream *stream)
{
    if (!stream->queue)
        CFRelease(stream);
}
