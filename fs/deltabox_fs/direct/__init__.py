"""The `direct` view: commands change the real project, and a kept copy is the way back."""

from deltabox_fs.direct.view import DirectBackend

BACKEND = DirectBackend()
