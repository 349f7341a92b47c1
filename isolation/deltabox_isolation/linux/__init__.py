"""Namespaces, Landlock and seccomp."""
