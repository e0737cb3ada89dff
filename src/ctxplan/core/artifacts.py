"""Artifacts: originals that were removed from a prompt, and the refs that name them."""

import base64
import hmac
import re
from enum import StrEnum

from msgspec import Struct

from ctxplan.core.blocks import Json

REF = re.compile(r"\bctx_[0-9a-z]{12}\b")
KEEP_DAYS = 14.0


class Access(StrEnum):
    """Who may restore an artifact."""

    MODEL = "model"  # and an operator
    OPERATOR = "operator"
    NOBODY = "nobody"


class Refusal(StrEnum):
    """Why a ref does not restore."""

    UNKNOWN = "unknown"  # also another tenant's, which must look no different
    EXPIRED = "expired"
    PURGED = "purged"
    FORBIDDEN = "forbidden"
    CORRUPT = "corrupt"


class Artifact(Struct, frozen=True):
    ref: str
    source: str
    """What produced it, in a few words."""
    text: str
    attachments: tuple[Json, ...] = ()
    access: Access = Access.MODEL
    keep_days: float = KEEP_DAYS
    """How long it outlasts the last activity of a conversation that uses it."""
    parts: tuple[str, ...] = ()
    """For a folded round, the refs that its results have, or would have, on their own."""
    rounds: tuple[str, ...] = ()
    """For a digest, the refs of the rounds that it stands for."""


def make_ref(secret: bytes, content_hash: str) -> str:
    """Sixty bits that nobody can work out from the content alone."""
    signed = hmac.digest(secret, content_hash.encode(), "sha256")
    return "ctx_" + base64.b32encode(signed)[:12].decode().lower()
