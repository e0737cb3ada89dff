"""JSON, compression, server-sent events and signatures."""

import base64
import gzip
import hashlib
import sys
import zlib
from collections.abc import Mapping
from typing import Any

import msgspec

if sys.version_info >= (3, 14):
    from compression import zstd
else:
    from backports import zstd

Json = dict[str, Any]

COMMENT = b": keep-alive\n\n"


def decode_body(raw: bytes, encoding: str | None) -> Any:
    """Parse a request body, or raise ValueError."""
    try:
        if encoding == "gzip":
            raw = gzip.decompress(raw)
        elif encoding == "zstd":
            raw = zstd.decompress(raw)
    except (OSError, EOFError, zlib.error, zstd.ZstdError) as error:
        raise ValueError(f"it is not {encoding} data ({error})") from error
    return msgspec.json.decode(raw)


def dumps(value: object) -> str:
    return msgspec.json.encode(value).decode()


def canonical(value: object) -> str:
    return msgspec.json.encode(value, order="sorted").decode()


def digest(*parts: object) -> str:
    return hashlib.blake2b(msgspec.json.encode(parts, order="sorted"), digest_size=8).hexdigest()


def without(value: Mapping[str, Any], *keys: str) -> Json:
    """A copy less these keys and any null, which providers take for absent."""
    return {key: item for key, item in value.items() if key not in keys and item is not None}


def data(payload: Json) -> bytes:
    return b"data: " + msgspec.json.encode(payload) + b"\n\n"


def event(name: str, /, **fields: Any) -> bytes:
    return f"event: {name}\n".encode() + data({"type": name, **fields})


def pieces(text: str) -> list[str]:
    """Split text into up to three deltas, with no regard for words or JSON syntax."""
    size = -(-len(text) // 3) or 1
    return [text[start : start + size] for start in range(0, len(text), size)]


def seal(**claims: Any) -> str:
    """An opaque token that shows tampering. It holds its own claims, so any emulator can check it."""
    return base64.b64encode(msgspec.json.encode([claims, digest(claims)])).decode()


def unseal(token: object) -> Json | None:
    """The claims in a token, or None if it was altered or made elsewhere."""
    try:
        claims, check = msgspec.json.decode(base64.urlsafe_b64decode(str(token)), type=tuple[Json, str])
    except ValueError:
        return None
    return claims if digest(claims) == check else None
