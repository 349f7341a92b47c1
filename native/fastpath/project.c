/* Looks at the project. None follows a symlink, and each counts only if the snapshot still holds
 * after it. */
#include "internal.h"

#include <errno.h>
#include <fcntl.h>
#include <linux/openat2.h>
#include <string.h>
#include <sys/inotify.h>
#include <sys/syscall.h>
#include <unistd.h>

#define SET_BYTES 32

int open_without_links(const char *path)
{
    struct open_how how = {.flags = O_RDONLY | O_DIRECTORY | O_CLOEXEC,
                           .resolve = RESOLVE_NO_SYMLINKS};
    return (int)syscall(SYS_openat2, AT_FDCWD, path, &how, sizeof how);
}

/* A publisher moves the counter before it touches the project. */
bool snapshot_holds(const struct front *f)
{
    atomic_thread_fence(memory_order_acquire);
    return atomic_load_explicit(f->counter, memory_order_acquire) == f->shared.counter;
}

int project_directory(struct front *f, struct node *directory)
{
    if (!directory->leased || !directory->host)
        return -1;
    int fd = descriptor_get(f, directory, false);
    return fd >= 0 ? fd : descriptor_keep(f, directory, open_without_links(directory->host), false);
}

/* Whether an entry that was just seen, or with NULL an absence or a listing, cannot be the work of
 * a git move that Python has yet to hear of. git creates or removes each file that it moves. */
bool is_vouched_for(struct front *f, struct node *directory, const struct stat *entry)
{
    int64_t until = directory->vouched_ns;
    if (until < f->shared.pinned_ns)
        until = f->shared.pinned_ns;
    if (until == INT64_MAX || (entry && nanoseconds(entry->st_ctim) < until))
        return true;
    if (entry && f->shared.is_isolated && !S_ISDIR(entry->st_mode))
        return false;
    struct stat st;
    return !fstat(project_directory(f, directory), &st) && nanoseconds(st.st_ctim) < until;
}

/* The host directory that holds a LOWER node, or -1. */
int project_parent(struct front *f, const struct node *node)
{
    return node->state == LOWER && node->parent ? project_directory(f, node->parent) : -1;
}

int project_open(struct front *f, struct node *directory, const char *name)
{
    return openat(project_directory(f, directory), name,
                  O_RDONLY | O_NOFOLLOW | O_NONBLOCK | O_NOCTTY | O_CLOEXEC);
}

static bool is_star(const unsigned char *set)
{
    static const unsigned char empty[SET_BYTES];
    return !memcmp(set, empty, SET_BYTES);
}

static bool has(const unsigned char *set, unsigned char byte)
{
    return set[byte / 8] >> byte % 8 & 1;
}

static bool matches(const unsigned char *set, const unsigned char *end, const unsigned char *name)
{
    const unsigned char *after_star = NULL, *retry = NULL;
    while (*name) {
        if (set < end && has(set, *name)) {
            set += SET_BYTES;
            name++;
        } else if (set < end && is_star(set)) {
            after_star = set += SET_BYTES;
            retry = name;
        } else if (after_star) {
            set = after_star;
            name = ++retry;
        } else {
            return false;
        }
    }
    while (set < end && is_star(set))
        set += SET_BYTES;
    return set == end;
}

bool matches_any(const struct buffer *patterns, const char *name)
{
    unsigned char last = (unsigned char)name[strlen(name) - 1];
    const unsigned char *next = (const unsigned char *)patterns->bytes;
    for (const unsigned char *stop = next + patterns->size; next < stop;) {
        const unsigned char *sets = next + 1;
        next = sets + *next * SET_BYTES;
        if (next == sets || !(has(next - SET_BYTES, last) || is_star(next - SET_BYTES)))
            continue;
        if (matches(sets, next, (const unsigned char *)name))
            return true;
    }
    return false;
}

enum found project_look(struct front *f, struct node *directory, const char *name, struct stat *st)
{
    if (!directory->host)
        return ABSENT;
    int fd = project_directory(f, directory);
    if (fd < 0)
        return UNSURE;
    int error = fstatat(fd, name, st, AT_SYMLINK_NOFOLLOW) ? errno : 0;
    if (!snapshot_holds(f) || (error && error != ENOENT))
        return UNSURE;
    if (!is_vouched_for(f, directory, error ? NULL : st))
        return UNSURE;
    if (error)
        return ABSENT;
    if (S_ISREG(st->st_mode) && nanoseconds(st->st_mtim) >= f->shared.built_ns)
        return UNSURE;
    bool may_be_store = !strcmp(name, "objects") || !strcmp(name, "lfs"); /* see git/frozen.py */
    return may_be_store && directory->lease_flags & FROZEN ? UNSURE : FOUND;
}

static bool stands_for(const struct node *node, const struct stat *st)
{
    return node->type_bits == (st->st_mode & S_IFMT) &&
           (S_ISDIR(st->st_mode) || node->ino == st->st_ino);
}

enum found project_stat(struct front *f, struct node *node, struct stat *st)
{
    struct node *directory = node->parent ? node->parent : node;
    if (node->state != LOWER || !directory->leased)
        return UNSURE;
    enum found found = project_look(f, directory, node->parent ? node->name : ".", st);
    return found == FOUND && stands_for(node, st) ? FOUND : UNSURE;
}

/* Nothing at or below a project directory that has no node has changed, so it needs no lease from
 * Python. It is watched before the stat that counts, so that no edit falls between the two. */
static enum found lease_untouched(struct front *f, struct node *node, struct stat *st)
{
    const char *above = node->parent->host;
    uint32_t size = (uint32_t)(strlen(above) + 1 + strlen(node->name));
    node->host = allocate(NULL, size + 1);
    stpcpy(stpcpy(stpcpy(node->host, above), "/"), node->name);
    if (!(node->parent->lease_flags & FROZEN)) {
        int32_t watch = inotify_add_watch(f->inotify_fd, node->host, f->inotify_mask);
        if (watch < 0)
            watch = -errno;
        buffer_append(&f->watches, &watch, sizeof watch);
        buffer_append(&f->watches, &size, sizeof size);
        buffer_append(&f->watches, node->host, size);
    }
    node->leased = true;
    node->lease_flags = st->st_uid == f->uid || f->uid == 0 ? MUTABLE : 0;
    node->lease_flags |= node->parent->lease_flags & (UNTRACKED | FROZEN);
    node->vouched_ns = node->lease_flags & UNTRACKED ? node->parent->vouched_ns : 0;
    return project_stat(f, node, st);
}

enum found resolve(struct front *f, struct node *directory, const char *name, struct node **found,
                   struct stat *st)
{
    if (!directory->leased || strlen(name) > 255)
        return UNSURE;
    struct node *node = *found = node_child(f, directory, name);
    if (node && node->state == ALIAS)
        return node_file(f, node) ? FOUND : UNSURE;
    if (node && node->state != LOWER)
        return node->state == OWN ? FOUND : node->state == GONE ? ABSENT : UNSURE;
    /* Even with no host directory: a publication may have removed it, and Python not know yet. */
    enum found result = snapshot_holds(f) ? project_look(f, directory, name, st) : UNSURE;
    if (result != FOUND)
        return result;
    if (matches_any(&f->patterns, name)) /* the policy may hide it, or it may be a git directory */
        return UNSURE;
    if (node && node->type_bits)
        return stands_for(node, st) ? FOUND : UNSURE;
    bool is_new = !node;
    if (is_new)
        node = *found = node_new(f, directory, name, LOWER);
    else if (S_ISDIR(st->st_mode))
        return UNSURE;
    node->ino = node->shown_ino = st->st_ino;
    node->type_bits = st->st_mode & S_IFMT;
    node->facts.mode = st->st_mode;
    return S_ISDIR(st->st_mode) ? lease_untouched(f, node, st) : FOUND;
}
