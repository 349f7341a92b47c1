/* The user inside the container who is the person outside: root if the engine is rootless or in
 * a virtual machine, and else the person's own ids. */
#pragma once

#include <stdbool.h>

/* Where the guest keeps what lasts for one start. It is a tmpfs. */
#define RUN_DIRECTORY "/run/deltabox-live"

/* The person is whoever owns the private HOME. Gives them an account, and `sudo`, if need be. */
void person_find(const char *home);

bool person_become(void);
void person_give(int fd);

/* When the files that other users have made in a mount become the person's. Each value includes
 * those before it. ALWAYS takes only root's, so a database that runs as another user goes on. */
enum reclaim { NEVER, AFTER_SUDO, AT_THE_END, ALWAYS };

void person_add_mount(const char *path, enum reclaim when);

/* Call it after each command, and as the container ends. */
void person_reclaim(bool leaving);

/* This program, when it is called `sudo`. */
int sudo(char **argv);
