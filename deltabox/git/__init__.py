"""Git directories: finding them, reading them without git, and publishing a session's work in them.

Whatever a session wrote in a git directory is untrusted. It is parsed here, and only values that
are recognised reach the project. git itself runs only in a scratch directory (`scratch.py`).
"""
