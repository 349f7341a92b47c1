/* Reading and writing bytes. */
#include "internal.h"

#include <errno.h>
#include <fcntl.h>
#include <inttypes.h>
#include <stdio.h>
#include <sys/statvfs.h>
#include <unistd.h>

#define MAX_COPY (4 * 1024 * 1024) /* in one request, while all others wait */

static int open_data(struct front *f, uint64_t blob, int flags)
{
    char name[24];
    snprintf(name, sizeof name, "%" PRIu64, blob);
    return openat(f->data_fd, name, flags | O_NOFOLLOW | O_CLOEXEC, 0600);
}

static int create_data(struct front *f, uint64_t *blob)
{
    *blob = f->shared.next_id++;
    return open_data(f, *blob, O_RDWR | O_CREAT | O_EXCL);
}

int data_create(struct front *f, uint64_t *blob)
{
    struct spares *spares = &f->spares;
    spares->wanted = true;
    if (!spares->count)
        return create_data(f, blob);
    *blob = spares->blobs[--spares->count];
    return spares->fds[spares->count];
}

bool data_make_spare(struct front *f)
{
    struct spares *spares = &f->spares;
    if (!spares->wanted || spares->count == SPARES)
        return false;
    spares->fds[spares->count] = create_data(f, &spares->blobs[spares->count]);
    spares->wanted = spares->fds[spares->count] >= 0;
    spares->count += spares->wanted;
    return spares->wanted;
}

void data_drop_spares(struct front *f)
{
    struct spares *spares = &f->spares;
    for (spares->wanted = false; spares->count;) {
        close(spares->fds[--spares->count]);
        data_delete(f, spares->blobs[spares->count]);
    }
}

void data_delete(struct front *f, uint64_t blob)
{
    char name[24];
    snprintf(name, sizeof name, "%" PRIu64, blob);
    unlinkat(f->data_fd, name, 0);
}

int data_file(struct front *f, struct node *node, bool writable)
{
    int fd = descriptor_get(f, node, writable);
    if (fd >= 0)
        return fd;
    return descriptor_keep(f, node, open_data(f, node->facts.blob, writable ? O_RDWR : O_RDONLY),
                           writable);
}

static void note_read(struct front *f, struct node *node, int64_t ctime)
{
    if (node->read_ns == ctime)
        return;
    char number[24];
    size_t length = (size_t)snprintf(number, sizeof number, "%" PRId64 " ", ctime);
    buffer_append(&f->reads, number, length);
    if (!node_path(f, node, &f->reads))
        f->reads.size -= length;
    f->shared.reads_size = f->reads.size;
    node->read_ns = ctime;
}

static int project_file(struct front *f, struct node *node)
{
    int fd = descriptor_get(f, node, false);
    if (fd >= 0 || !node->parent)
        return fd;
    struct stat st;
    if ((fd = project_open(f, node->parent, node->name)) < 0)
        return -1;
    /* The file that git puts in another's place often gets the same inode number. */
    if (fstat(fd, &st) || !S_ISREG(st.st_mode) || st.st_ino != node->ino ||
        !is_vouched_for(f, node->parent, &st)) {
        close(fd);
        return -1;
    }
    note_read(f, node, nanoseconds(st.st_ctim));
    return descriptor_keep(f, node, fd, false);
}

/* The data file of a node that may now grow to `size`, with the write logged; or -1. */
int start_writing(struct front *f, struct node *node, uint64_t size)
{
    if (node->facts.mode & (S_ISUID | S_ISGID) || !adopt(f, node) ||
        (must_not_write(f, &node->facts) && !unshare_data(f, node, UINT64_MAX)))
        return -1;
    struct facts facts = node->facts;
    if (size > facts.size && size - facts.size > (uint64_t)f->shared.room)
        return -1;
    if (node->writing)
        return data_file(f, node, true);
    int fd = facts.blob ? data_file(f, node, true)
                        : descriptor_keep(f, node, data_create(f, &facts.blob), true);
    facts.ctime = now_ns();
    if (fd < 0 || !log_state(f, node, &facts, true)) {
        descriptor_close(f, node);
        return -1;
    }
    node->facts = facts;
    return fd;
}

static int readable_file(struct front *f, struct node *node)
{
    if (node->state == OWN)
        return data_file(f, node, false);
    return node->state == LOWER ? project_file(f, node) : -1;
}

int on_read(struct front *f, const struct request *r)
{
    const struct fuse_read_in *in = r->body;
    struct node *node = r->node;
    if (node->state == OWN && !node->facts.blob)
        return 0;
    int fd = readable_file(f, node);
    if (fd < 0 || in->size > MAX_TRANSFER)
        return FORWARD;
    ssize_t size = pread(fd, r->answer, in->size, (off_t)in->offset);
    return size >= 0 && (node->state == OWN || snapshot_holds(f)) ? (int)size : FORWARD;
}

bool is_append(const struct fuse_write_in *in)
{
    return in->flags & O_APPEND && !(in->write_flags & FUSE_WRITE_CACHE);
}

static bool ends_at(struct front *f, struct node *node, uint64_t offset)
{
    struct stat st;
    if (node->state == OWN)
        return node->facts.size == offset;
    return project_stat(f, node, &st) == FOUND && (uint64_t)st.st_size == offset;
}

static int wrote(struct front *f, struct node *node, uint64_t offset, ssize_t size, void *answer)
{
    uint64_t end = offset + (uint64_t)size;
    if (end > node->facts.size) {
        f->shared.room -= (int64_t)(end - node->facts.size);
        node->facts.size = end;
    }
    node->facts.mtime = node->facts.ctime = now_ns();
    *(struct fuse_write_out *)answer = (struct fuse_write_out){.size = (uint32_t)size};
    return sizeof(struct fuse_write_out);
}

int on_write(struct front *f, const struct request *r)
{
    const struct fuse_write_in *in = r->body;
    if (is_append(in) && !ends_at(f, r->node, in->offset))
        return FORWARD; /* the size that the kernel knows is out of date */
    int fd = start_writing(f, r->node, in->offset + in->size);
    ssize_t size = fd < 0 ? -1 : pwrite(fd, in + 1, in->size, (off_t)in->offset);
    return size < 0 ? FORWARD : wrote(f, r->node, in->offset, size, r->answer);
}

/* pyfuse3 has no such handler. After EOPNOTSUPP the kernel reads and writes, this time only. */
int on_copy_file_range(struct front *f, const struct request *r)
{
    const struct fuse_copy_file_range_in *in = r->body;
    struct node *from = node_get(f, r->header->nodeid), *to = node_get(f, in->nodeid_out);
    size_t size = in->len < MAX_COPY ? in->len : MAX_COPY;
    if (!from || !to || from == to || node_is_orphan(f, from) || node_is_orphan(f, to))
        return -EOPNOTSUPP;
    if (start_writing(f, to, in->off_out + size) < 0)
        return -EOPNOTSUPP;
    int source = readable_file(f, from), target = descriptor_get(f, to, true);
    if (source < 0 || target < 0 || !snapshot_holds(f))
        return -EOPNOTSUPP;
    ssize_t copied = copy_bytes(source, (off_t)in->off_in, target, (off_t)in->off_out, size);
    return copied <= 0 ? -EOPNOTSUPP : wrote(f, to, in->off_out, copied, r->answer);
}

/* fts, and so grep and find, asks this of every directory. */
int on_statfs(struct front *f, const struct request *r)
{
    struct statvfs host;
    if (fstatvfs(f->data_fd, &host) || (uint64_t)f->shared.room / host.f_frsize < host.f_bavail)
        return FORWARD; /* the session's own limit is what counts */
    ((struct fuse_statfs_out *)r->answer)->st = (struct fuse_kstatfs){
        .blocks = host.f_blocks,
        .bfree = host.f_bfree,
        .bavail = host.f_bavail,
        .files = host.f_files,
        .ffree = host.f_ffree,
        .bsize = (uint32_t)host.f_bsize,
        .frsize = (uint32_t)host.f_frsize,
        .namelen = 255,
    };
    return sizeof(struct fuse_statfs_out);
}
