"""The store: a project's log and kept versions, and the transaction that changes the project."""
