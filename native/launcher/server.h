/* Finding or starting a warm server (deltabox/warm/server.py). One serves the verbs, and one
 * forks sessions' helpers; they load different modules, at the same time when both are cold. */
#pragma once

#define VERB_SERVER "verbs"
#define HELPER_SERVER "helpers"

/* Returns a connection, on which an answer may have to wait for the server to load, or -1 if none
 * is to be had: on macOS, with DELTABOX_SERVER=0, or before the state directory exists. */
int server_connect(const char *python, const char *role);

/* Starts the server unless its socket is there. */
void server_prepare(const char *python, const char *role);
