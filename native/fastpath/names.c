/* Looking up, making, removing and renaming names in leased directories. */
#include "internal.h"

#include <errno.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

/* What is absent here may be present after the next thaw, and Python cannot list absences. */
static bool is_git_directory(const struct node *directory)
{
    if (!directory->parent)
        return *directory->name != '\0';
    return !strcmp(directory->name, ".git") ||
           directory->lease_flags & ~directory->parent->lease_flags & FROZEN;
}

int on_lookup(struct front *f, const struct request *r)
{
    struct fuse_entry_out *out = r->answer;
    struct node *node;
    struct stat st;
    enum found found = resolve(f, r->node, r->body, &node, &st);
    if (found == UNSURE)
        return FORWARD;
    if (found == FOUND)
        fill_entry(f, node, &st, out);
    else
        *out =
            (struct fuse_entry_out){.entry_valid = is_git_directory(r->node) ? 0 : CACHE_SECONDS};
    return sizeof *out;
}

static bool is_mutable(const struct front *f, const struct node *directory)
{
    return directory && directory->leased && directory->lease_flags & MUTABLE &&
           !f->restricts_writes;
}

/* Python keeps an SQLite database and its journals together: see `deltabox_fs/databases.py`. */
static bool is_journal(const char *name)
{
    const char *suffix = strrchr(name, '-');
    return suffix &&
           (!strcmp(suffix, "-wal") || !strcmp(suffix, "-shm") || !strcmp(suffix, "-journal"));
}

static bool may_be_database(const struct stat *st)
{
    return S_ISREG(st->st_mode) && st->st_size && st->st_size % 512 == 0;
}

static void stir(struct node *directory, int64_t now, int subdirectories)
{
    directory->facts.mtime = directory->facts.ctime = now;
    if (directory->state != OWN || directory->facts.nlink > 1)
        directory->facts.nlink += subdirectories;
}

/* Takes a node's name away for another node to have. Returns whether the snapshot may have it. */
static bool displace(struct front *f, struct node *node, int64_t now)
{
    if (!node)
        return false;
    bool covers = node->state == GONE || (node->state == OWN && node->covers);
    if (node->state != OWN)
        node_reset(f, node, ASK);
    node->facts.ctime = now;
    node_unname(f, node);
    node_prune(f, node);
    return covers;
}

static int create(struct front *f, const struct request *r, const char *name, uint32_t mode,
                  const char *target)
{
    struct node *directory = r->node, *old;
    struct stat st;
    uint32_t inherited = directory->facts.mode & S_ISGID;
    if (!is_mutable(f, directory) || resolve(f, directory, name, &old, &st) != ABSENT)
        return FORWARD;
    if (S_ISREG(mode) && is_journal(name))
        return FORWARD;
    if (directory->state == ASK && (S_ISDIR(mode) || f->real_owners))
        return FORWARD; /* its mode is not known here */
    if (f->real_owners && (inherited || r->header->uid != f->uid || r->header->gid != f->gid))
        return FORWARD;
    int64_t now = now_ns();
    struct facts facts = {
        .inode_id = f->shared.next_id++,
        .mode = S_ISDIR(mode) ? mode | inherited : mode,
        .size = S_ISDIR(mode) ? 4096
                : target      ? strlen(target)
                              : 0,
        .nlink = S_ISDIR(mode) ? 2 : 1,
        .mtime = now,
        .atime = now,
        .ctime = now,
        .uid = f->uid,
        .gid = f->gid,
    };
    if (!log_create(f, directory, name, &facts, target))
        return FORWARD;
    bool covers = displace(f, old, now);
    struct node *node = node_new(f, directory, name, OWN);
    node->facts = facts;
    node->ino = node->shown_ino = FIRST_INO + facts.inode_id;
    node->type_bits = mode & S_IFMT;
    node->target = duplicate(target);
    node->covers = covers;
    /* Under a directory that takes a removed one's name, only Python knows what shows. */
    node->leased = S_ISDIR(mode) && !covers;
    node->lease_flags = MUTABLE;
    stir(directory, now, S_ISDIR(mode));
    fill_entry(f, node, NULL, r->answer);
    return sizeof(struct fuse_entry_out);
}

int on_mknod(struct front *f, const struct request *r)
{
    const struct fuse_mknod_in *in = r->body;
    return S_ISREG(in->mode) ? create(f, r, (const char *)(in + 1), in->mode, NULL) : FORWARD;
}

int on_mkdir(struct front *f, const struct request *r)
{
    const struct fuse_mkdir_in *in = r->body;
    return create(f, r, (const char *)(in + 1), S_IFDIR | (in->mode & 07777), NULL);
}

int on_symlink(struct front *f, const struct request *r)
{
    const char *name = r->body;
    return create(f, r, name, S_IFLNK | 0777, name + strlen(name) + 1);
}

/* Leaves in the node what Python needs to serve it while it is still open. */
static bool remove_project_entry(struct front *f, struct node *node, const struct stat *st,
                                 int64_t now)
{
    char target[4096] = "";
    if (S_ISLNK(st->st_mode)) {
        ssize_t length = readlinkat(project_parent(f, node), node->name, target, sizeof target - 1);
        if (length <= 0 || !snapshot_holds(f))
            return false;
    }
    if (!log_remove_project_entry(f, node, st, target, now))
        return false;
    node->facts = (struct facts){
        .size = (uint64_t)st->st_size,
        .mode = st->st_mode,
        .uid = st->st_uid,
        .gid = st->st_gid,
        .mtime = nanoseconds(st->st_mtim),
        .atime = nanoseconds(st->st_atim),
    };
    free(node->target);
    node->target = S_ISREG(st->st_mode) ? duplicate(f->path.bytes)
                   : *target            ? duplicate(target)
                                        : NULL;
    node->covers = true;
    return true;
}

static bool has_one_name(const struct node *node)
{
    return S_ISDIR(node->type_bits) || node->state == LOWER || node->facts.nlink == 1;
}

int on_remove(struct front *f, const struct request *r)
{
    bool is_dir = r->header->opcode == FUSE_RMDIR;
    struct node *directory = r->node, *node;
    struct stat st;
    if (!is_mutable(f, directory) || resolve(f, directory, r->body, &node, &st) != FOUND)
        return FORWARD;
    if (S_ISDIR(node->type_bits) != is_dir || !has_one_name(node))
        return FORWARD;
    if (is_journal(r->body) || (node->state == LOWER && may_be_database(&st)))
        return FORWARD;
    enum found entry = is_dir ? any_entry(f, node) : ABSENT;
    if (entry != ABSENT)
        return entry == FOUND ? -ENOTEMPTY : FORWARD;
    int64_t now = now_ns();
    if (!(node->state == OWN ? log_remove(f, node, now) : remove_project_entry(f, node, &st, now)))
        return FORWARD;
    node->facts.ctime = now;
    node_unname(f, node);
    if (node->covers)
        node_new(f, directory, r->body, GONE);
    node_prune(f, node);
    stir(directory, now, -is_dir);
    return 0;
}

static bool is_plain_own(const struct node *node)
{
    return node->state == OWN && !S_ISDIR(node->type_bits) && has_one_name(node);
}

int on_rename(struct front *f, const struct request *r)
{
    const struct fuse_rename2_in *in = r->body;
    bool has_flags = r->header->opcode == FUSE_RENAME2;
    const char *name = (const char *)in + (has_flags ? sizeof *in : sizeof(struct fuse_rename_in));
    const char *new_name = name + strlen(name) + 1;
    uint32_t flags = has_flags ? in->flags : 0;
    struct node *from = r->node, *to = node_get(f, in->newdir), *node, *old;
    struct stat st;
    if (flags & ~(uint32_t)RENAME_NOREPLACE || !is_mutable(f, from) || !is_mutable(f, to))
        return FORWARD;
    if (resolve(f, from, name, &node, &st) != FOUND || !is_plain_own(node))
        return FORWARD;
    enum found target = resolve(f, to, new_name, &old, &st);
    if (target == UNSURE || (target == FOUND && (flags || old == node || !is_plain_own(old))))
        return FORWARD;
    struct facts facts = node->facts;
    facts.ctime = now_ns();
    if (!log_rename(f, node, to, new_name, &facts))
        return FORWARD;
    bool covered = node->covers;
    node->covers = displace(f, old, facts.ctime);
    node->facts = facts;
    node_rename(f, node, to, new_name);
    if (covered)
        node_new(f, from, name, GONE);
    stir(from, facts.ctime, 0);
    stir(to, facts.ctime, 0);
    return 0;
}
