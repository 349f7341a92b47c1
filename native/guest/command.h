/* Running one command for native/launcher/relay.c, under the launcher's own supervisor. */
#pragma once

#include <stdint.h>

#include "relay.h"

/* Its lanes are `lane` and the next three, in the order of relay.h. */
void command_start(uint32_t lane, enum shape shape);
