/* Running a command in a container, which this process cannot enter: it may be in another kernel.
 *
 * The supervisor runs over there, under native/guest/command.c. This side copies the streams,
 * and passes on signals, the terminal's size and the helper's orders. */
#pragma once

#include <stdbool.h>

#include "job.h"

/* The grant's descriptors. container/sandbox.py joins each to the guest. */
enum { RELAY_CONTROL, RELAY_INPUT, RELAY_OUTPUT, RELAY_ERRORS, RELAY_COUNT };

/* The first byte on RELAY_CONTROL: what the command's streams are to be. Others are pipes. */
enum shape {
    INTERACTIVE = 1,     /* input and output are its controlling terminal */
    OUTPUT_TERMINAL = 2, /* output is a terminal */
    ERRORS_TERMINAL = 4,
    ERRORS_WITH_OUTPUT = 8, /* one file, so that their order holds */
    ONE_SOCKET = 16,        /* input and output */
};

/* Then come messages. To the guest: "run", the grant, and any of "order", "size", "unread" and the
 * helper's orders. From it: "report", "unread", and "done" for the helper. */
enum { RUN_LIMIT_MS = 1, RUN_DETACHED, RUN_UMASK, RUN_ROWS, RUN_COLUMNS };
enum { REPORTED_KIND = 1, REPORTED_STATUS, REPORTED_ENDING, REPORTED_INTERRUPT };
enum { REPORTED_DOING = REPORTED_INTERRUPT + 1, REPORTED_ERROR };

/* Returns false if the container or the helper went away first. */
bool relay(const struct job_request *request, struct report *report);
