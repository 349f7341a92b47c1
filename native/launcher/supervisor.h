/* The command's parent. It lives in the session's namespaces and leads the command's process
 * group, keeps the time limit, and ends whatever the command leaves behind. It does that too when
 * the launcher or the helper goes away, so neither has to end well. */
#pragma once

#include <stdbool.h>
#include <stdint.h>

#include "entry.h"

enum ending { ENDED_ITSELF, TIMED_OUT, CANCELLED, SESSION_STOPPED, HELPER_LOST, NEVER_STARTED };

/* From the supervisor to the launcher. Both are one program image, so pointers keep their sense. */
struct report {
    enum { REPORT_STARTED, REPORT_STOPPED, REPORT_ENDED } kind;
    int wait_status;
    enum ending ending;
    struct obstacle obstacle; /* if NEVER_STARTED */
    bool interrupted;         /* Ctrl-C was typed while the command's group had the terminal */
};

/* From the launcher to the supervisor: one byte, a signal to deliver or one of these. */
enum { ORDER_GO = 0, ORDER_CANCEL = 255 };

struct supervision {
    const struct entry *entry;
    int launcher, helper; /* sockets */
    int64_t timeout_ms;   /* 0: none */
    bool wait_for_go;     /* the launcher is handing over the terminal */
    bool detached;        /* report the start, and last as long as any descendant does */
};

/* Call it in a new child, with every signal blocked. */
_Noreturn void supervise(const struct supervision *supervision);

/* The launcher calls the first before it forks a supervisor, and the second if that was killed,
 * which a command can do: it has the same user, and in a PID namespace no scope on its signals. */
void prepare_to_sweep(const struct entry *entry);
void sweep(const struct entry *entry);
