/* Finding or starting a warm server (deltabox/warm/server.py). One serves the verbs, and one
 * forks sessions' helpers; they load different modules, at the same time when both are cold. */
#pragma once

#include <stdbool.h>

#define VERB_SERVER "verbs"
#define HELPER_SERVER "helpers"

/* False on macOS and with DELTABOX_SERVER=spawn. Each worker is then a new Python, and there is no
 * server for helpers. */
bool server_forks(void);

/* Returns a connection, on which an answer may have to wait for the server to load, or -1 if none
 * is to be had: with DELTABOX_SERVER=0, or before the state directory exists. */
int server_connect(const char *python, const char *role);

/* Starts the server unless its socket is there. */
void server_prepare(const char *python, const char *role);
