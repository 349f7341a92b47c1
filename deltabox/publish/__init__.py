"""Moving changes between a session and its project."""
