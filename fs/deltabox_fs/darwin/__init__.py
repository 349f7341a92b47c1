"""What macOS does differently. Every module imports on any platform, so Linux can test it."""
