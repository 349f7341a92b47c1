"""What happened in a project, in one order.

Whoever does something appends a line to a spool, which waits for nobody. Whoever reads first
folds the spool into SQLite, which gives each event its id.
"""
