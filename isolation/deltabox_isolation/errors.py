"""The errors of making a sandbox. No command may run after one of these."""


class IsolationError(Exception):
    """A failure with its cause (`message`) and a next step (`hint`)."""

    def __init__(self, message: str, hint: str | None = None) -> None:
        super().__init__(message)
        self.message = message
        self.hint = hint


class FuseUnavailableError(IsolationError):
    """This host cannot mount FUSE. A sandbox that asks for no mount may still work."""
