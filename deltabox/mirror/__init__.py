"""A session's tree on the host, for the person's own programs: `deltabox path`."""
