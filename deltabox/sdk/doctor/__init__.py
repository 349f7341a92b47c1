"""The doctor: which facilities this host has, and the self-test."""
