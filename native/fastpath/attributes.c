/* Attributes, symlink targets and extended attributes. */
#include "internal.h"

#include <errno.h>
#include <stdio.h>
#include <string.h>
#include <sys/xattr.h>
#include <time.h>
#include <unistd.h>

#define POKE_NS INT64_C(1232880816) /* an mtime that only raises an event: see fuse/events.py */

static int64_t clamped(int64_t seconds, int64_t fraction)
{
    if (seconds >= INT64_MAX / BILLION || seconds <= INT64_MIN / BILLION)
        return seconds > 0 ? INT64_MAX : INT64_MIN;
    return seconds * BILLION + fraction;
}

int64_t nanoseconds(struct timespec time)
{
    return clamped(time.tv_sec, time.tv_nsec);
}

int64_t now_ns(void)
{
    struct timespec now;
    clock_gettime(CLOCK_REALTIME, &now);
    return nanoseconds(now);
}

static void split(int64_t time, uint64_t *seconds, uint32_t *fraction)
{
    int64_t rest = time % BILLION;
    *seconds = (uint64_t)(time / BILLION - (rest < 0));
    *fraction = (uint32_t)(rest < 0 ? rest + BILLION : rest);
}

static uint64_t blocks_of(struct front *f, struct node *node)
{
    struct stat st;
    if (node->facts.blob && node->facts.size >= SPARSE_FROM_BYTES) {
        int fd = data_file(f, node, false);
        if (fd >= 0 && !fstat(fd, &st))
            return (uint64_t)st.st_blocks;
    }
    return S_ISLNK(node->facts.mode) ? 0 : (node->facts.size + 4095) / 4096 * 8;
}

struct facts facts_of(const struct stat *st)
{
    return (struct facts){
        .size = (uint64_t)st->st_size,
        .mode = st->st_mode,
        .nlink = (int32_t)st->st_nlink,
        .mtime = nanoseconds(st->st_mtim),
        .atime = nanoseconds(st->st_atim),
        .ctime = nanoseconds(st->st_ctim),
        .uid = st->st_uid,
        .gid = st->st_gid,
    };
}

static struct facts project_facts(struct node *node, const struct stat *st)
{
    struct facts facts = facts_of(st);
    node->facts.mode = st->st_mode;
    if (S_ISDIR(st->st_mode)) {
        if (node->facts.mtime > facts.ctime)
            facts.mtime = facts.ctime = node->facts.mtime;
        if (facts.nlink > 1) /* 1 is how btrfs says that it does not count */
            facts.nlink = facts.nlink + node->facts.nlink < 2 ? 2 : facts.nlink + node->facts.nlink;
    }
    return facts;
}

static void fill(struct front *f, struct node *node, const struct stat *st, struct fuse_attr *out)
{
    bool own = node->state == OWN;
    struct facts facts = own ? node->facts : project_facts(node, st);
    *out = (struct fuse_attr){
        .ino = node->shown_ino,
        .size = facts.size,
        .mode = facts.mode,
        .nlink = (uint32_t)facts.nlink,
        .uid = f->real_owners ? facts.uid : f->uid,
        .gid = f->real_owners ? facts.gid : f->gid,
        .blocks = own ? blocks_of(f, node) : (uint64_t)st->st_blocks,
        .rdev = own ? 0 : (uint32_t)st->st_rdev,
        .blksize = S_ISDIR(facts.mode) ? 4096 : MAX_TRANSFER, /* as in fuse/attributes.py */
    };
    split(facts.atime, &out->atime, &out->atimensec);
    split(facts.mtime, &out->mtime, &out->mtimensec);
    split(facts.ctime, &out->ctime, &out->ctimensec);
}

/* Counts a lookup: the kernel must get the entry. */
void fill_entry(struct front *f, struct node *node, const struct stat *st,
                struct fuse_entry_out *out)
{
    *out = (struct fuse_entry_out){
        .nodeid = node->id, .entry_valid = CACHE_SECONDS, .attr_valid = CACHE_SECONDS};
    fill(f, node, st, &out->attr);
    node->lookups++;
}

int on_getattr(struct front *f, const struct request *r)
{
    struct stat st;
    if (r->node->state != OWN && project_stat(f, r->node, &st) != FOUND)
        return FORWARD;
    struct fuse_attr_out *out = r->answer;
    *out = (struct fuse_attr_out){.attr_valid = CACHE_SECONDS};
    fill(f, r->node, &st, &out->attr);
    return sizeof *out;
}

int on_setattr(struct front *f, const struct request *r)
{
    const struct fuse_setattr_in *in = r->body;
    struct node *node = r->node;
    if (in->valid & FATTR_MTIME && clamped((int64_t)in->mtime, in->mtimensec) == POKE_NS)
        return FORWARD;
    bool is_privileged = node->facts.mode & (S_ISUID | S_ISGID) && !S_ISDIR(node->facts.mode);
    if (is_privileged || (f->real_owners && in->valid & (FATTR_UID | FATTR_GID)))
        return FORWARD;
    bool resizes = in->valid & FATTR_SIZE;
    if (node->state == LOWER && !resizes && (!node->parent || may_borrow(f, node->parent)))
        return FORWARD;
    if (!adopt(f, node))
        return FORWARD;
    int64_t now = now_ns();
    if (resizes) {
        if (must_not_write(f, &node->facts) && !unshare_data(f, node, in->size))
            return FORWARD;
        if (in->size || node->facts.blob) {
            int fd = start_writing(f, node, in->size);
            if (fd < 0 || ftruncate(fd, (off_t)in->size))
                return FORWARD;
            f->shared.room -=
                in->size > node->facts.size ? (int64_t)(in->size - node->facts.size) : 0;
            node->facts.size = in->size;
        }
        node->facts.mtime = now;
    }
    struct facts facts = node->facts;
    facts.ctime = now;
    if (in->valid & FATTR_MODE)
        facts.mode = (facts.mode & S_IFMT) | (in->mode & 07777);
    if (in->valid & FATTR_ATIME)
        facts.atime =
            in->valid & FATTR_ATIME_NOW ? now : clamped((int64_t)in->atime, in->atimensec);
    if (in->valid & FATTR_MTIME)
        facts.mtime =
            in->valid & FATTR_MTIME_NOW ? now : clamped((int64_t)in->mtime, in->mtimensec);
    if (!log_state(f, node, &facts, false))
        return FORWARD; /* a truncation can be done twice */
    node->facts = facts;
    return on_getattr(f, r);
}

int on_readlink(struct front *f, const struct request *r)
{
    struct node *node = r->node;
    struct stat st;
    if (node->state == OWN && node->target) {
        size_t length = strlen(node->target);
        memcpy(r->answer, node->target, length);
        return (int)length;
    }
    ssize_t length = readlinkat(project_parent(f, node), node->name, r->answer, 4095);
    return length > 0 && project_stat(f, node, &st) == FOUND ? (int)length : FORWARD;
}

static bool is_users(const char *xattr)
{
    return !strncmp(xattr, "user.", 5);
}

bool lists_user_xattr(const char *names, ssize_t size)
{
    for (ssize_t at = 0; at < size; at += (ssize_t)strlen(names + at) + 1) {
        if (is_users(names + at))
            return true;
    }
    return size < 0 && errno != EOPNOTSUPP;
}

/* Only `user.` attributes show in a view, and nearly no file has one. */
bool lacks_xattrs(struct front *f, struct node *node)
{
    if (node->state == OWN)
        return !node->facts.has_xattrs;
    int fd = project_parent(f, node);
    char path[512], names[1024];
    if (fd < 0 ||
        snprintf(path, sizeof path, "/proc/self/fd/%d/%s", fd, node->name) >= (int)sizeof path)
        return false;
    return !lists_user_xattr(names, llistxattr(path, names, sizeof names)) && snapshot_holds(f);
}

int on_getxattr(struct front *f, const struct request *r)
{
    const char *name = (const char *)r->body + sizeof(struct fuse_getxattr_in);
    return !is_users(name) || lacks_xattrs(f, r->node) ? -ENODATA : FORWARD;
}

/* `cp -p` and `sed -i` try to set an ACL on every file. The name follows a size and flags. */
int on_setxattr(const struct request *r)
{
    return is_users((const char *)r->body + 2 * sizeof(uint32_t)) ? FORWARD : -EOPNOTSUPP;
}

int on_listxattr(struct front *f, const struct request *r)
{
    const struct fuse_getxattr_in *in = r->body;
    if (!lacks_xattrs(f, r->node))
        return FORWARD;
    memset(r->answer, 0, sizeof(struct fuse_getxattr_out));
    return in->size ? 0 : sizeof(struct fuse_getxattr_out);
}
