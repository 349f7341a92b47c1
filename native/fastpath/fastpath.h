/* The FUSE fast path: a front on the FUSE descriptor that answers what needs no decision, and
 * passes every other request to pyfuse3 in the same process.
 *
 * This is the interface that deltabox_fs/fuse/fast_path.py loads; change FRONT_ABI with it.
 * One lock guards everything. The request thread holds it for one request, and Python from
 * front_enter to front_leave. Calls below those two need it held, unless they say otherwise.
 * A returned buffer is good until the next call.
 */
#pragma once

#include <stddef.h>
#include <stdint.h>

#define FRONT_ABI 5

/* Who answers for a name. */
enum state {
    ASK,   /* Python */
    LOWER, /* the entry of that name in the parent's host directory, if there is one */
    OWN,   /* the node's facts */
    GONE,  /* nobody: the session removed it */
    ALIAS, /* another node: the name is a hard link to it */
};

enum lease_flags {
    MUTABLE = 1, /* names may be made and removed here */
    FROZEN = 2,  /* part of a git directory, where Python tells which object stores are live */
    UNTRACKED = 4, /* git has moved nothing below, so its vouching extends to subdirectories */
};

struct settings {
    const char *data_directory, *log_path, *counter_path;
    const unsigned char *patterns; /* of project names that are Python's: see name_patterns.py */
    size_t patterns_size;
    int inotify_fd;
    uint32_t inotify_mask;
    int real_owners, restricts_writes;
};

/* Both sides read and write these under the lock. */
struct shared {
    uint64_t next_id;
    uint64_t sealed;  /* a data file with a lower id must not be written */
    uint64_t counter; /* the value of the publish log's counter that the leases account for */
    int64_t pinned_ns; /* the person's git may have moved what has this ctime or a later one */
    int64_t is_isolated; /* and so may a save in place */
    int64_t built_ns; /* Python may show another mtime in place of this or a later one */
    int64_t epoch_ns; /* a project file with this ctime or a later one has had an outside edit */
    int64_t room;     /* bytes that the session may still add */
    int64_t small_bytes; /* a larger file is Python's to copy */
    uint64_t log_size;
    uint64_t reads_size; /* of what front_take_reads would return */
    uint64_t rewinds; /* how many listings have been started */
    uint64_t answered, forwarded;
    uint64_t ended; /* set, before a last signal on the quiet descriptor, once unmounted */
};

/* Of a LOWER directory only: the mode, in `mtime` when the session last changed a name in it, and
 * in `nlink` how many subdirectories it has added. */
struct facts {
    uint64_t inode_id, blob, size;
    int64_t mtime, atime, ctime;
    uint32_t mode;
    int32_t nlink;
    uint32_t uid, gid, has_xattrs;
    uint32_t is_shared; /* its data file also holds a base, so it must not be written */
};

struct description {
    uint64_t ino, shown_ino;
    uint32_t type_bits, state, has_name, leased;
    const char *path;
    const char *target; /* a symlink's; for a removed project file, the path that it had */
    struct facts facts;
};

struct front;

#pragma GCC visibility push(default)

int front_abi(void);
/* NULL if this kernel lacks what the fast path needs. */
struct front *front_create(const struct settings *settings);
/* Roots get the node ids 2, 3, and so on. */
void front_add_root(struct front *f, const char *path);
struct shared *front_shared(struct front *f);
/* An eventfd, signalled when requests have paused and the log holds records. */
int front_quiet_fd(struct front *f);
/* Takes over `python_fd`. Returns 0 or an errno. */
int front_start(struct front *f, int fuse_fd, int python_fd);
void front_stop(struct front *f);
void front_destroy(struct front *f);
/* The watches set since the last call: descriptor or -errno, length, host path. Takes the lock. */
const char *front_take_watches(struct front *f, size_t *size);

/* Takes the lock, and logs the size and times of each file being written. */
void front_enter(struct front *f);
void front_leave(struct front *f);

const char *front_log(struct front *f);
void front_clear_log(struct front *f);
/* The project files read since the last call, as records of deltabox_fs/delta/seen_versions.py. */
const char *front_take_reads(struct front *f, size_t *size);

int front_describe(struct front *f, uint64_t id, struct description *out);
uint64_t front_find(struct front *f, uint64_t root, const char *path, int create);
void front_identify(struct front *f, uint64_t id, uint64_t ino, uint32_t type_bits);
void front_count(struct front *f, uint64_t id, int64_t lookups);
/* Gives a node the name that `other` has, or with 0 none. */
void front_move(struct front *f, uint64_t id, uint64_t other);
const char *front_children(struct front *f, uint64_t id, size_t *size);
const char *front_orphan_blobs(struct front *f, size_t *size);

/* Gives patterns that match the names of the directories in which a renamed, linked or chmodded
 * file may borrow its bytes. With none, any may. */
void front_set_ignorable(struct front *f, const unsigned char *patterns, size_t size);
/* Gives the ids of some directories in which it certainly does. */
void front_set_ignored(struct front *f, const void *ids, size_t size);

/* Makes a path ASK and ends its lease. Its parent's attributes become Python's too. */
void front_doubt(struct front *f, uint64_t root, const char *path);
/* Makes all that lies below a directory ASK, and ends the leases there. */
void front_doubt_below(struct front *f, uint64_t id);
/* Makes every name in a directory LOWER. `host` is NULL if the snapshot has no such directory. */
void front_lease(struct front *f, uint64_t id, const char *host, uint32_t flags);
/* Says that a leased directory's marks cover all that git moved in it before that time. */
void front_vouch(struct front *f, uint64_t id, int64_t until_ns, int untracked);
/* Sets the state of names, each ended by a NUL. */
void front_mark(struct front *f, uint64_t id, const char *names, size_t size, uint32_t state);
void front_teach(struct front *f, uint64_t id, uint32_t state, const struct facts *facts,
                 const char *target);

#pragma GCC visibility pop
