"""Projects and sessions on disk: finding, starting, ending and copying them."""
