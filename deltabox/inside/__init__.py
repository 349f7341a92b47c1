"""What a session's commands can ask of its helper: a few verbs, and an agent's hooks."""
