"""The warm servers: Python with its imports done, and workers forked from it. Linux only."""
