/* The outer half of running a command: the process that the caller sees. It stays in the caller's
 * process group and stands in for the command there, passing on signals, stops and the terminal. */
#pragma once

#include <stdbool.h>
#include <stdint.h>

#include "supervisor.h"
#include "wire.h"

struct job_request {
    const struct message *grant;
    int helper; /* the connection on which the grant came */
    /* The socket of the Python process that waits for this one, or -1. It sends orders, and its
     * end cancels the command. It shares the process group, and passes on the signals that end a
     * process, so those are then ignored here rather than delivered twice. */
    int parent;
    int64_t timeout_ms;
    bool foreground; /* take part in job control, and print notices and failures */
    bool detached;
};

struct outcome {
    int status; /* to exit with */
    int wait_status;
    enum ending ending;
    const char *failure; /* why deltabox failed, or NULL */
    bool interrupted;    /* the command ended of a Ctrl-C that this process's group never got */
    char **denials;
};

/* This process joins the session's user namespace, so it can run one job only. */
struct outcome run_job(const struct job_request *request);
