/* Handing a command line to a warm server's worker (deltabox/warm/worker.py), and acting for
 * it where it takes the caller's own terminal and process group. */
#pragma once

/* Exits as the worker says. Returns if no worker took the job, and then none ever will. */
void try_worker(const char *python, const char *role, char **arguments);
