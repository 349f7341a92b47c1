"""The helper's client: starting a helper, and running and controlling commands through it."""
