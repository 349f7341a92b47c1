"""git's own formats and layout, for the views and for publishing."""
