"""Publishing and syncing what a session changed in git directories.

Whatever a session wrote in a git directory is untrusted. `deltabox_fs.git` parses it, and only
values that are recognised reach the project. git runs on it only in a scratch repository.
"""
