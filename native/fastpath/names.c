/* Looking up, making, linking, removing and renaming names in leased directories. */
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
        fill_entry(f, node_file(f, node), &st, out);
    else
        *out =
            (struct fuse_entry_out){.entry_valid = is_git_directory(r->node) ? 0 : CACHE_SECONDS};
    return sizeof *out;
}

bool is_mutable(const struct front *f, const struct node *directory)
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

/* Of a LOWER node. One that cannot be read may be. */
bool is_part_of_database(struct front *f, const struct node *node, const struct stat *st)
{
    static const char HEADER[] = "SQLite format 3";
    char start[sizeof HEADER];
    if (!S_ISREG(st->st_mode) || !st->st_size || st->st_size % 512)
        return is_journal(node->name);
    int fd = project_open(f, node->parent, node->name);
    if (fd < 0)
        return true;
    bool has_header = read(fd, start, sizeof start) != sizeof start ||
                      !memcmp(start, HEADER, sizeof start);
    close(fd);
    return has_header || is_journal(node->name);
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
    bool covers = node->state == GONE || (node->state != LOWER && node->covers);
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
    if (!directory->facts.mode && (S_ISDIR(mode) || f->real_owners))
        return FORWARD; /* its mode is not known here */
    if (f->real_owners && (inherited || r->header->uid != f->uid || r->header->gid != f->gid))
        return FORWARD;
    keep_removed(f, old);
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

/* Makes a file OWN before it gets a new name in `directory`, unless it might borrow its bytes. */
static bool own_for(struct front *f, struct node *node, const struct node *directory)
{
    if (node->state == LOWER && may_borrow(f, node->parent) && may_borrow(f, directory))
        return false;
    return node->state == ALIAS || adopt(f, node);
}

/* Links a file that goes on reading the project's bytes. From then on both names are Python's. */
static int link_borrowed(struct front *f, const struct request *r, struct node *file,
                         const char *name)
{
    struct fuse_entry_out *out = r->answer;
    struct stat st;
    if (!borrow(f, file, &st))
        return FORWARD;
    int64_t now = now_ns();
    bool is_linked = log_link(f, file, r->node, name, now);
    if (is_linked) {
        st.st_nlink = 2;
        st.st_ctim = (struct timespec){now / BILLION, now % BILLION};
        fill_entry(f, file, &st, out);
        out->attr_valid = BORROWED_SECONDS;
        node_new(f, r->node, name, ASK);
        stir(r->node, now, 0);
    }
    node_reset(f, file, ASK);
    return is_linked ? (int)sizeof *out : FORWARD;
}

int on_link(struct front *f, const struct request *r)
{
    const struct fuse_link_in *in = r->body;
    const char *name = (const char *)(in + 1);
    struct node *directory = r->node, *file = node_get(f, in->oldnodeid), *old;
    struct stat st;
    if (!file || !file->parent || node_is_orphan(f, file) || !is_mutable(f, directory))
        return FORWARD;
    if (resolve(f, directory, name, &old, &st) != ABSENT)
        return FORWARD;
    if (file->state == LOWER && !old && is_ignored(f, file->parent) && is_ignored(f, directory))
        return link_borrowed(f, r, file, name);
    if (!own_for(f, file, directory))
        return FORWARD;
    keep_removed(f, old);
    int64_t now = now_ns();
    if (!log_link(f, file, directory, name, now))
        return FORWARD;
    bool covers = displace(f, old, now);
    struct node *alias = node_new(f, directory, name, ALIAS);
    alias->covers = covers;
    alias->facts.inode_id = file->facts.inode_id;
    alias->other = file->id;
    file->other = alias->id;
    file->facts.nlink++;
    file->facts.ctime = now;
    stir(directory, now, 0);
    fill_entry(f, file, NULL, r->answer);
    return sizeof(struct fuse_entry_out);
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
    node->facts = facts_of(st);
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

/* Removes one of a file's several names. The file's node must be left with one. */
static int remove_link(struct front *f, struct node *node)
{
    struct node *directory = node->parent, *file = node_file(f, node);
    struct node *alias = node == file ? node_get(f, file->other) : node;
    int64_t now = now_ns();
    if (!alias || alias->state != ALIAS || node_file(f, alias) != file ||
        !log_remove(f, node, file, now))
        return FORWARD;
    char name[256];
    strcpy(name, node->name);
    bool covered = node->covers;
    struct node *home = alias->parent;
    node_unname(f, alias);
    if (node == file) {
        file->covers = alias->covers;
        node_rename(f, file, home, alias->name);
    }
    node_prune(f, alias);
    if (covered)
        node_new(f, directory, name, GONE);
    file->facts.nlink--;
    file->facts.ctime = now;
    stir(directory, now, 0);
    return 0;
}

int on_remove(struct front *f, const struct request *r)
{
    bool is_dir = r->header->opcode == FUSE_RMDIR;
    struct node *directory = r->node, *node;
    struct stat st;
    if (!is_mutable(f, directory) || resolve(f, directory, r->body, &node, &st) != FOUND)
        return FORWARD;
    if (S_ISDIR(node->type_bits) != is_dir || is_journal(r->body) ||
        (node->state == LOWER && is_part_of_database(f, node, &st)))
        return FORWARD;
    if (!has_one_name(node))
        return remove_link(f, node);
    enum found entry = is_dir ? any_entry(f, node) : ABSENT;
    if (entry != ABSENT)
        return entry == FOUND ? -ENOTEMPTY : FORWARD;
    int64_t now = now_ns();
    bool is_own = node->state == OWN;
    if (!(is_own ? log_remove(f, node, node, now) : remove_project_entry(f, node, &st, now)))
        return FORWARD;
    node->facts.ctime = now;
    node_unname(f, node);
    if (node->covers)
        node_new(f, directory, r->body, GONE)->lacks_base = !is_own;
    node_prune(f, node);
    stir(directory, now, -is_dir);
    return 0;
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
    if (resolve(f, from, name, &node, &st) != FOUND || S_ISDIR(node->type_bits))
        return FORWARD;
    enum found target = resolve(f, to, new_name, &old, &st);
    if (target == UNSURE || is_journal(new_name) ||
        (target == FOUND && (flags || old == node || !has_one_name(old) || S_ISDIR(old->type_bits))))
        return FORWARD;
    /* Adopting the file that is replaced keeps its base. */
    if (!own_for(f, node, to) || (target == FOUND && !adopt(f, old)))
        return FORWARD;
    keep_removed(f, old);
    struct node *file = node_file(f, node);
    int64_t now = now_ns();
    if (!log_rename(f, node, file, to, new_name, now))
        return FORWARD;
    bool covered = node->covers;
    node->covers = displace(f, old, now);
    file->facts.ctime = now;
    node_rename(f, node, to, new_name);
    if (covered)
        node_new(f, from, name, GONE);
    stir(from, now, 0);
    stir(to, now, 0);
    return 0;
}
