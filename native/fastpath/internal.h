#pragma once

#include "fastpath.h"

#include <linux/fuse.h>
#include <pthread.h>
#include <stdatomic.h>
#include <stdbool.h>
#include <sys/stat.h>
#include <sys/types.h>

#define MAX_TRANSFER (128 * 1024) /* a request or answer must fit in one message to Python */
#define CACHE_SECONDS (1 << 25)
#define BORROWED_SECONDS 1 /* as in fuse/attributes.py */
#define BILLION INT64_C(1000000000)
#define FIRST_INO (UINT64_C(1) << 52)
#define OPEN_FILES 128
#define LISTINGS 8
#define SPARES 4
#define SPARSE_FROM_BYTES (1 << 16) /* a smaller file counts as having no holes */

/* A handler returns the size of the answer that it wrote, minus an errno, or this. Before it
 * returns FORWARD it has changed nothing that shows, so any trouble can be left to Python. */
#define FORWARD INT32_MIN

/* A name in a directory. The kernel knows it as a file once `type_bits` is set. */
struct node {
    uint64_t id; /* an index into the table, and above bit 32 how often that slot was reused */
    struct node *parent; /* NULL for a root, whose name is its path; `limbo` if it has no name */
    struct node *next_in_bucket, *first_child, *next_sibling, *previous_sibling;
    char *name;
    char *host;   /* of a leased directory: where its LOWER names are; NULL if it has none */
    char *target; /* as in struct description */
    uint64_t ino, shown_ino;
    uint64_t other; /* the id of an ALIAS's file, or of a file's latest ALIAS; it can be outdated */
    int64_t lookups;
    int64_t vouched_ns; /* of a leased directory: see front_vouch */
    int64_t read_ns;    /* of a project file: its ctime when a read was last noted */
    struct facts facts;
    uint16_t type_bits;
    int16_t slot; /* in `open_files`, or -1 */
    uint8_t state, lease_flags;
    bool leased;
    bool taught;  /* Python has spoken of it, so there may be more to it than the project has */
    bool covers;  /* the snapshot may have this name, so removing it must leave a GONE */
    bool lacks_base; /* of a GONE: it was a project file, of which nothing has been kept */
    bool writing; /* the log's last word on it is that its data file is being written */
};

struct buffer {
    char *bytes;
    size_t size, capacity;
};

struct table {
    struct node **nodes;
    uint32_t size, capacity;
    struct buffer free_ids;
    struct node **buckets;
    size_t bucket_count, named;
    struct node limbo;
};

struct open_file {
    struct node *node;
    int fd;
    bool writable;
};

struct listing {
    uint64_t directory;
    struct buffer entries, names;
};

/* Empty data files, made while a command that has needed some is busy with something else. */
struct spares {
    uint64_t blobs[SPARES];
    int fds[SPARES];
    unsigned count;
    bool wanted;
};

struct log {
    char *path;
    int fd;
    char *map;
    size_t capacity;
    struct buffer writing; /* node ids; the file has room for a closing record for each */
};

struct front {
    pthread_mutex_t lock;
    struct shared shared;
    struct table table;
    struct log log;
    struct spares spares;
    struct open_file open_files[OPEN_FILES];
    unsigned next_slot, next_listing;
    struct listing listings[LISTINGS];
    struct buffer scratch, path, reads, watches, taken_watches, ignorable, ignored;

    /* Constant once started. */
    const _Atomic uint64_t *counter;
    struct buffer patterns;
    int data_fd, inotify_fd, fuse_fd, python_fd, quiet_fd, stop_fd;
    uint32_t inotify_mask, uid, gid;
    bool real_owners, restricts_writes, started;
    pthread_t request_thread, answer_thread;
    atomic_bool stopping;
};

struct request {
    const struct fuse_in_header *header;
    const void *body;
    struct node *node;
    void *answer; /* room for MAX_TRANSFER bytes */
};

/* memory.c. Running out of memory ends the helper, which loses nothing. */
void *allocate(void *old, size_t size);
char *duplicate(const char *text);
void *buffer_extend(struct buffer *buffer, size_t size);
void buffer_append(struct buffer *buffer, const void *bytes, size_t size);

/* spinner.c, for the request thread alone. */
struct spinner {
    int loadavg_fd;
    long processors;
    int64_t sampled_ns, until_ns;
    unsigned misses, rest; /* `rest` is how many waits will go by without polling */
    uint8_t history;       /* a bit for each of the last samples that found no processor free */
};
void spinner_init(struct spinner *spinner);
void spinner_destroy(struct spinner *spinner);
void spinner_start(struct spinner *spinner);
bool spinner_goes_on(struct spinner *spinner);
/* Whether the polling has lasted longer than a command takes between two system calls. */
bool spinner_is_in_a_pause(const struct spinner *spinner);
void spinner_stop(struct spinner *spinner);

/* nodes.c */
void table_init(struct table *table);
void table_destroy(struct front *f);
struct node *node_get(struct front *f, uint64_t id);
struct node *node_child(struct front *f, const struct node *directory, const char *name);
struct node *node_new(struct front *f, struct node *directory, const char *name, enum state state);
void node_rename(struct front *f, struct node *node, struct node *directory, const char *name);
void node_unname(struct front *f, struct node *node);
void node_prune(struct front *f, struct node *node);
void node_reset(struct front *f, struct node *node, enum state state);
void node_end_lease(struct front *f, struct node *node);
bool node_is_orphan(const struct front *f, const struct node *node);
/* The node of the file that a name stands for; NULL if it is an ALIAS that is outdated. */
struct node *node_file(struct front *f, struct node *node);
/* Appends the view path and a NUL. False if the node or a directory above it has no name. */
bool node_path(const struct front *f, const struct node *node, struct buffer *out);

/* descriptors.c: at most one open descriptor per node, and OPEN_FILES in all. */
int descriptor_get(struct front *f, struct node *node, bool writable);
int descriptor_keep(struct front *f, struct node *node, int fd, bool writable);
void descriptor_close(struct front *f, struct node *node);
void descriptor_close_all(struct front *f);

/* project.c */
enum found { FOUND, ABSENT, UNSURE };
int open_without_links(const char *path);
bool snapshot_holds(const struct front *f);
bool is_vouched_for(struct front *f, struct node *directory, const struct stat *entry);
int project_directory(struct front *f, struct node *directory);
int project_parent(struct front *f, const struct node *node);
int project_open(struct front *f, struct node *directory, const char *name);
bool matches_any(const struct buffer *patterns, const char *name);
enum found project_look(struct front *f, struct node *directory, const char *name, struct stat *st);
enum found project_stat(struct front *f, struct node *node, struct stat *st);
/* What a name in a leased directory is. `st` is filled in if the node is LOWER. */
enum found resolve(struct front *f, struct node *directory, const char *name, struct node **node,
                   struct stat *st);

/* log.c. Each returns false, with nothing logged, if there is no room. */
bool log_create(struct front *f, const struct node *directory, const char *name,
                const struct facts *facts, const char *target);
bool log_state(struct front *f, struct node *node, const struct facts *facts, bool writing);
bool log_keep(struct front *f, const struct node *node, uint64_t ino, const struct facts *facts);
bool log_link(struct front *f, const struct node *file, const struct node *directory,
              const char *name, int64_t now);
bool log_remove(struct front *f, const struct node *node, const struct node *file, int64_t now);
bool log_remove_project_entry(struct front *f, const struct node *node, const struct stat *st,
                              const char *target, int64_t now);
bool log_rename(struct front *f, const struct node *node, const struct node *file,
                const struct node *directory, const char *name, int64_t now);
void log_finish_writes(struct front *f);
void log_clear(struct front *f);
void log_destroy(struct front *f);

/* attributes.c */
int64_t nanoseconds(struct timespec time);
int64_t now_ns(void);
struct facts facts_of(const struct stat *st);
bool lacks_xattrs(struct front *f, struct node *node);
/* Takes what listxattr gave. True also if that failed. */
bool lists_user_xattr(const char *names, ssize_t size);
void fill_entry(struct front *f, struct node *node, const struct stat *st,
                struct fuse_entry_out *out);
int on_getattr(struct front *f, const struct request *r);
int on_setattr(struct front *f, const struct request *r);
int on_readlink(struct front *f, const struct request *r);
int on_getxattr(struct front *f, const struct request *r);
int on_setxattr(const struct request *r);
int on_listxattr(struct front *f, const struct request *r);

/* copy.c */
/* By reflink where there is one. It may copy less. */
ssize_t copy_bytes(int source, off_t from, int target, off_t to, size_t size);
/* Makes a LOWER file OWN. Its one copy is both its base and, until it is written, its bytes. */
bool adopt(struct front *f, struct node *node);
/* Keeps the base of a removed project file whose name is about to be taken, if it can. */
void keep_removed(struct front *f, struct node *gone);
/* Whether Python might leave a file here uncopied: see `Borrowing` in delta/editor.py. */
bool may_borrow(const struct front *f, const struct node *directory);
bool is_ignored(const struct front *f, const struct node *directory);
/* Logs that a LOWER file is the session's, with the project's bytes. The caller makes it ASK. */
bool borrow(struct front *f, struct node *node, struct stat *st);
bool must_not_write(const struct front *f, const struct facts *facts);
/* Gives such a file a data file of its own, cut to `most` bytes. */
bool unshare_data(struct front *f, struct node *node, uint64_t most);

/* data.c */
int data_create(struct front *f, uint64_t *blob);
bool data_make_spare(struct front *f);
void data_drop_spares(struct front *f);
void data_delete(struct front *f, uint64_t blob);
int data_file(struct front *f, struct node *node, bool writable);
bool is_append(const struct fuse_write_in *in);
int start_writing(struct front *f, struct node *node, uint64_t size);
int on_read(struct front *f, const struct request *r);
int on_write(struct front *f, const struct request *r);
int on_copy_file_range(struct front *f, const struct request *r);
int on_statfs(struct front *f, const struct request *r);

/* names.c */
bool is_mutable(const struct front *f, const struct node *directory);
bool is_part_of_database(struct front *f, const struct node *node, const struct stat *st);
int on_lookup(struct front *f, const struct request *r);
int on_mknod(struct front *f, const struct request *r);
int on_mkdir(struct front *f, const struct request *r);
int on_symlink(struct front *f, const struct request *r);
int on_link(struct front *f, const struct request *r);
int on_remove(struct front *f, const struct request *r);
int on_rename(struct front *f, const struct request *r);

/* listing.c */
enum found any_entry(struct front *f, struct node *directory);
int on_readdirplus(struct front *f, const struct request *r);
