/* Entering a session's sandbox. The helper decides everything; this applies its grant in the
 * order that `Entry` in deltabox_isolation/process.py gives. A failed step stops the command. */
#pragma once

#include <stdbool.h>
#include <stdint.h>

#include "wire.h"

struct entry {
    const char *directory;
    char **argv, **environment;
    size_t wrapper_words; /* at the front of argv */
    char **rlimits; /* resource, value, resource, value... */
    struct field seccomp;
    int ruleset; /* -1: no Landlock */
    uint64_t stream_read, stream_write;
    const int *namespaces;
    size_t namespace_count;
    char **notices;
    bool relayed;         /* it runs in a container, and the descriptors are those of relay.h */
    bool (*become)(void); /* in a container: takes the person's ids, in place of confinement */
};

/* What kept the command from starting. `doing` is NULL if deltabox did its part. */
struct obstacle {
    const char *doing;
    int error;
};

/* The entry points into the message. */
struct entry entry_from_grant(const struct message *grant);

/* Joins the user and PID namespaces, which only the next fork makes whole. */
struct obstacle entry_prepare(const struct entry *entry);

/* Joins the other namespaces, in that child. */
struct obstacle entry_join(const struct entry *entry);

/* Confines the process and executes the command. If the program itself is the obstacle, that is
 * said as a shell would say it, and only `error` is set. Safe in the child of a vfork. */
struct obstacle entry_execute(const struct entry *entry);

/* Closes this process's copies of the grant's descriptors. */
void entry_close(const struct entry *entry);
