"""The Linux sandboxes, made of namespaces, Landlock and seccomp."""
