"""The Python SDK. Its public names are those in `deltabox.__all__`."""
