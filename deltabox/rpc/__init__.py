"""`deltabox serve`: the SDK over JSON-RPC 2.0, one message a line."""
