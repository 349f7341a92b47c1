/* Shared by the walker and the copier. Python can do all that they do, only slower. */
#ifndef DELTABOX_TREE_H
#define DELTABOX_TREE_H

#ifdef __APPLE__
#define _DARWIN_C_SOURCE
#define st_mtim st_mtimespec
#define st_ctim st_ctimespec
#else
#define _GNU_SOURCE
#endif

#include <fcntl.h>
#include <stdbool.h>
#include <stdint.h>
#include <sys/stat.h>

#ifdef __APPLE__
#include <sys/types.h>
/* Cross-compilers ship without <sys/xattr.h>. */
ssize_t flistxattr(int fd, char *names, size_t size, int options);
ssize_t fgetxattr(int fd, const char *name, void *value, size_t size, uint32_t at, int options);
#define flistxattr(fd, names, size) flistxattr(fd, names, size, 0)
#define fgetxattr(fd, name, value, size) fgetxattr(fd, name, value, size, 0, 0)
#else
#include <sys/xattr.h>
#endif

#define EXPORT __attribute__((visibility("default")))
#define DIRECTORY_FLAGS (O_RDONLY | O_DIRECTORY | O_NOFOLLOW | O_CLOEXEC)

enum { MAX_THREADS = 16 };

_Static_assert(__BYTE_ORDER__ == __ORDER_LITTLE_ENDIAN__, "records are little-endian");

/* As in deltabox_fs/clone/listing.py. The name follows it, unaligned, and then a symlink's
 * target or a directory's attributes. */
struct record {
    uint16_t mode, linked, name_length, target_length;
    uint64_t ino;
    int64_t size, mtime_ns, ctime_ns;
};

static inline int64_t nanoseconds(struct timespec time)
{
    /* Wraps outside the years 1678 to 2262, as the Python does. */
    return (int64_t)((uint64_t)time.tv_sec * 1000000000u + (uint64_t)time.tv_nsec);
}

static inline struct record record_of(const struct stat *st)
{
    struct record record = {.mode = (uint16_t)st->st_mode};
    if (!S_ISDIR(st->st_mode)) {
        record.linked = st->st_nlink > 1;
        record.ino = st->st_ino;
        record.size = st->st_size;
        record.mtime_ns = nanoseconds(st->st_mtim);
        record.ctime_ns = nanoseconds(st->st_ctim);
    }
    return record;
}

#endif
