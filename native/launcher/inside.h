/* The launcher inside a session: a client of the socket that deltabox/inside/server.py serves. */
#pragma once

/* The session's inside directory if this program is the copy in it, else NULL. */
const char *own_inside_directory(void);

/* Has the helper carry out a command line, prints its output, and returns its status. */
int run_inside(const char *directory, char **arguments);
