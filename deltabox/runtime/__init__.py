"""Running commands: the per-session helper, the warm servers and the C launcher's other half."""
