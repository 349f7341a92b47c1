/* Running a command for a Python process: the other end of deltabox/client/command.py. */
#pragma once

/* Exit statuses of `run_for_parent`, for a launcher that forked it. */
enum { RUNNER_DONE = 0, RUNNER_INTERRUPTED = 2 };

/* Reads the request and the helper's grant from the socket, and answers with the outcome. */
int run_for_parent(int parent);
