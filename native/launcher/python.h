/* The Python that deltabox is installed in. */
#pragma once

#include <limits.h>
#include <stdbool.h>

/* The directory of the launcher's real path. */
bool own_directory(char path[PATH_MAX]);

/* In order: the interpreter that the installer wrote into the `deltabox-python` script beside the
 * launcher's real path, then a `python3` beside it. NULL if there is neither. */
const char *find_python(void);

/* Runs `python -m MODULE ARGUMENTS`, in such a way that neither the working directory nor the
 * environment can supply a module: a project can hold anything. */
_Noreturn void exec_python(const char *python, const char *module, char *const *arguments);
