"""The proxy and port forwards of a session whose network is restricted."""
