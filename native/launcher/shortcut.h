/* `deltabox exec` or `run` in a session whose helper is up, with no Python start-up. */
#pragma once

/* Exits with the command's status. Returns, having done nothing, if the arguments are not the
 * plainest kind or anything is out of the ordinary: Python then decides and explains. */
void try_shortcut(char **arguments);
