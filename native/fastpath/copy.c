/* Copies: of a project file, when the session first changes or replaces it, and of a data file that
 * must not be written. What is large, sparse, a database or edited outside is left to Python. */
#include "internal.h"

#include <string.h>
#include <sys/sendfile.h>
#include <sys/xattr.h>
#include <unistd.h>

static bool is_quick_to_copy(const struct front *f, const struct stat *st)
{
    bool has_holes = st->st_size >= SPARSE_FROM_BYTES && st->st_blocks * 512 < st->st_size;
    return st->st_size <= f->shared.small_bytes && !has_holes;
}

ssize_t copy_bytes(int source, off_t from, int target, off_t to, size_t size)
{
    ssize_t copied = copy_file_range(source, &from, target, &to, size, 0);
    if (copied < 0 && lseek(target, to, SEEK_SET) == to) /* as between two filesystems */
        return sendfile(target, source, &from, size);
    return copied;
}

/* A new data file with the first `size` bytes of `source`; or -1. */
static int copy_of(struct front *f, int source, off_t size, uint64_t *blob)
{
    int fd = data_create(f, blob);
    for (off_t done = 0; fd >= 0 && done < size;) {
        ssize_t copied = copy_bytes(source, done, fd, done, (size_t)(size - done));
        if (copied <= 0) {
            close(fd);
            data_delete(f, *blob);
            return -1;
        }
        done += copied;
    }
    return fd;
}

/* A frozen copy holds the bases of its files for as long as they are needed. */
static bool is_frozen(const struct node *directory)
{
    return directory->lease_flags & FROZEN;
}

static bool is_unchanged(int fd, const struct stat *seen)
{
    struct stat st;
    return !fstat(fd, &st) && st.st_ino == seen->st_ino && st.st_size == seen->st_size &&
           nanoseconds(st.st_ctim) == nanoseconds(seen->st_ctim);
}

static bool lacks_user_xattrs(int fd)
{
    char names[1024];
    return !lists_user_xattr(names, flistxattr(fd, names, sizeof names));
}

/* Copies the project file that was seen as `st`. `facts` then describes the copy. */
static bool keep(struct front *f, struct node *directory, const char *name, struct facts *facts,
                 const struct stat *st)
{
    bool is_edited = nanoseconds(st->st_ctim) >= f->shared.epoch_ns && !is_frozen(directory);
    if (!S_ISREG(st->st_mode) || !is_quick_to_copy(f, st) || is_edited)
        return false;
    int source = project_open(f, directory, name), copy = -1;
    if (source < 0)
        return false;
    *facts = facts_of(st);
    if (lacks_user_xattrs(source))
        copy = copy_of(f, source, st->st_size, &facts->blob);
    bool is_whole = copy >= 0 && is_unchanged(source, st) && snapshot_holds(f);
    close(source);
    if (copy >= 0) {
        close(copy);
        if (!is_whole)
            data_delete(f, facts->blob);
    }
    return is_whole;
}

void keep_removed(struct front *f, struct node *gone)
{
    struct stat st;
    struct facts facts;
    if (gone && gone->state == GONE && gone->lacks_base && !is_frozen(gone->parent) &&
        project_look(f, gone->parent, gone->name, &st) == FOUND &&
        keep(f, gone->parent, gone->name, &facts, &st) && !log_keep(f, gone, st.st_ino, &facts))
        data_delete(f, facts.blob);
}

static bool may_change(struct front *f, struct node *node, struct stat *st)
{
    return is_mutable(f, node->parent) && project_stat(f, node, st) == FOUND &&
           (!f->uid || st->st_uid == f->uid) && !is_part_of_database(f, node, st);
}

bool adopt(struct front *f, struct node *node)
{
    struct stat st;
    struct facts facts;
    if (node->state != LOWER)
        return node->state == OWN;
    if (!may_change(f, node, &st) || st.st_size > f->shared.room ||
        !keep(f, node->parent, node->name, &facts, &st))
        return false;
    facts.inode_id = f->shared.next_id++;
    facts.nlink = 1;
    facts.is_shared = !is_frozen(node->parent);
    if (!log_keep(f, node, st.st_ino, &facts)) {
        data_delete(f, facts.blob);
        return false;
    }
    f->shared.room -= st.st_size;
    node_reset(f, node, OWN);
    node->facts = facts;
    node->covers = true;
    return true;
}

bool may_borrow(const struct front *f, const struct node *directory)
{
    if (!f->ignorable.size)
        return true;
    for (; directory->parent; directory = directory->parent) {
        if (node_is_orphan(f, directory) || matches_any(&f->ignorable, directory->name))
            return true;
    }
    return *directory->name != '\0'; /* a root with a name is a git directory */
}

bool is_ignored(const struct front *f, const struct node *directory)
{
    for (; directory->parent; directory = directory->parent) {
        if (matches_any(&f->patterns, directory->name)) /* it may be a git directory */
            return false;
        for (size_t at = 0; at < f->ignored.size; at += sizeof directory->id) {
            if (!memcmp(f->ignored.bytes + at, &directory->id, sizeof directory->id))
                return true;
        }
    }
    return false;
}

bool borrow(struct front *f, struct node *node, struct stat *st)
{
    if (!may_change(f, node, st) || !S_ISREG(st->st_mode) ||
        nanoseconds(st->st_ctim) >= f->shared.epoch_ns || !lacks_xattrs(f, node))
        return false;
    struct facts facts = facts_of(st);
    facts.inode_id = f->shared.next_id++;
    if (!log_keep(f, node, st->st_ino, &facts))
        return false;
    node->facts = facts;
    return true;
}

bool must_not_write(const struct front *f, const struct facts *facts)
{
    return facts->blob && (facts->is_shared || facts->blob < f->shared.sealed);
}

bool unshare_data(struct front *f, struct node *node, uint64_t most)
{
    struct facts facts = node->facts;
    struct stat st;
    int fd = -1;
    facts.size = most < facts.size ? most : facts.size;
    facts.blob = facts.is_shared = 0;
    if (facts.size) {
        int source = data_file(f, node, false);
        if (source < 0 || fstat(source, &st) || !is_quick_to_copy(f, &st) ||
            (fd = copy_of(f, source, (off_t)facts.size, &facts.blob)) < 0)
            return false;
    }
    facts.ctime = now_ns();
    descriptor_close(f, node);
    if (!log_state(f, node, &facts, false)) {
        if (fd >= 0) {
            close(fd);
            data_delete(f, facts.blob);
        }
        return false;
    }
    descriptor_keep(f, node, fd, true);
    node->facts = facts;
    return true;
}
