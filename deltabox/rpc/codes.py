"""The protocol's errors."""

from typing import Any

from deltabox.errors import DeltaboxError
from deltabox.sdk.failures import error_json

CODES = {
    "parse": -32700,
    "invalid_request": -32600,
    "no_method": -32601,
    "usage": -32602,
    "internal": -32603,
    "cancelled": -32800,
    "error": 1,
    "not_found": 2,
    "conflict": 3,
    "gate": 4,
    "policy": 5,
    "busy": 6,
    "unavailable": 7,
    "state": 8,
    "too_large": 9,
}


class ProtocolError(DeltaboxError):
    def __init__(self, kind: str, message: str, hint: str | None = None) -> None:
        super().__init__(message, hint)
        self.kind = kind


def error_reply(id: object, error: DeltaboxError) -> dict[str, Any]:
    described = {"code": CODES[error.kind], "message": error.message, "data": error_json(error)}
    return {"jsonrpc": "2.0", "id": id, "error": described}
