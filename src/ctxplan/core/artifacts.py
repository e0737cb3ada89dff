"""Artifacts: originals that were removed from a prompt, and the refs that name them."""

import base64
import hmac
import re

from msgspec import Struct

from ctxplan.core.blocks import Json

REF = re.compile(r"\bctx_[0-9a-z]{12}\b")


class Artifact(Struct, frozen=True):
    ref: str
    source: str
    """What produced it, in a few words."""
    text: str
    attachments: tuple[Json, ...] = ()


def make_ref(secret: bytes, content_hash: str) -> str:
    """Sixty bits that nobody can work out from the content alone."""
    signed = hmac.digest(secret, content_hash.encode(), "sha256")
    return "ctx_" + base64.b32encode(signed)[:12].decode().lower()
