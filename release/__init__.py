"""Building, versioning and publishing releases. See docs/releasing.md."""
