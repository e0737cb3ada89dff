"""A deterministic stand-in for a tokenizer: words, short runs of digits and short runs of punctuation."""

import base64
import math
import re
import struct
from functools import lru_cache

_TOKEN = re.compile(r"[ _.]?[A-Z]?[a-z]{1,10}|[ _]?[A-Z]{1,4}|\d{1,3}| ?[!-/:-@\[-`{-~]{1,3}\n?|\s{1,16}|.")
_UNKNOWN_SIZE = (1024, 1024)
_JPEG_FRAMES = (0xC0, 0xC1, 0xC2)


def count(text: str, density: float = 1.0) -> int:
    """Tokens in `text`, for a vocabulary that needs `density` times as many as OpenAI's."""
    return math.ceil(_pieces(text) * density)


@lru_cache(maxsize=16_384)
def _pieces(text: str) -> int:
    return _TOKEN.subn("", text)[1]


def image_tokens(data: str, patch: int, limit: int) -> int:
    """Tokens for an image in base64 or behind a URL: one for each square patch, up to a limit."""
    width, height = _size(data.rpartition("base64,")[2])
    return min(math.ceil(width / patch) * math.ceil(height / patch), limit)


def file_tokens(data: str) -> int:
    """Tokens for a document in base64, taken as one page for each 50 kB."""
    return 1500 * (1 + len(data) * 3 // 4 // 50_000)


def _size(encoded: str) -> tuple[int, int]:
    try:
        head = base64.urlsafe_b64decode(encoded[:131_072])
        if head.startswith(b"\x89PNG"):
            return struct.unpack_from(">II", head, 16)
        if head.startswith(b"GIF8"):
            return struct.unpack_from("<HH", head, 6)
        return _jpeg_size(head) if head.startswith(b"\xff\xd8") else _UNKNOWN_SIZE
    except (ValueError, IndexError, struct.error):
        return _UNKNOWN_SIZE


def _jpeg_size(data: bytes) -> tuple[int, int]:
    at = 2
    while data[at + 1] not in _JPEG_FRAMES:
        at += 2 + struct.unpack_from(">H", data, at + 2)[0]
    height, width = struct.unpack_from(">HH", data, at + 5)
    return width, height
