"""Policies: what a session may read, write and reach, and the private HOME that it gets."""
