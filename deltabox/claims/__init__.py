"""Path claims, for loops that would rather wait than merge. They bind only those who take them."""

from deltabox.claims.board import Claim, claim_paths, live_claims
from deltabox.claims.globs import split_patterns

__all__ = ["Claim", "claim_paths", "live_claims", "split_patterns"]
