"""What images and PDFs cost, by each provider's formula and not by the length of their base64."""

import binascii
import io
import re
from math import ceil, sqrt
from typing import Literal

import imagesize  # type: ignore[import-untyped]

TYPICAL_SIZE = (1280, 800)
TYPICAL_PAGES = 5
PAGE_TOKENS = 2000  # a page is sent as both its text and its picture
PAGE_BYTES = 50_000

_HEADER = 2048  # characters of base64; enough for all but a JPEG that opens with metadata
_JPEG_HEADER = 400_000
_SIGNATURES = (b"\x89PNG", b"\xff\xd8", b"GIF8", b"RIFF")
_PDF_END = 65_536
_PAGE_COUNT = re.compile(
    rb"/Linearized[^>]{0,200}?/N (\d{1,5})|/Pages\b[^>]{0,9000}?/Count (\d{1,5})|/Count (\d{1,5})[^>]{0,9000}?/Pages\b"
)


def image_tokens(data: str | None, style: Literal["anthropic", "openai", "gemini"]) -> int:
    """Tokens for an image given as base64 or a data: URL. Any other image counts as a typical screenshot."""
    width, height = _dimensions(data) or TYPICAL_SIZE
    if style == "anthropic":
        return _patches(width, height, side=28, longest=2576, most=4784)
    if style == "openai":
        return ceil(_patches(width, height, side=32, longest=2048, most=2500) * 1.2)
    return 258 * _patches(width, height, side=768, longest=3072, most=16)


def document_tokens(data: str | None) -> int:
    """A rough figure for a base64 PDF: by its page count where either end of the file states it, else by its size."""
    start = _start(data)
    if data is None or start is None:
        return TYPICAL_PAGES * PAGE_TOKENS
    last = start + max(0, len(data) - start - _PDF_END) // 4 * 4
    ends = _decode(data[start : start + _PDF_END]) + _decode(data[last:])
    stated = max((int(b"".join(groups)) for groups in _PAGE_COUNT.findall(ends)), default=0)
    return (stated or min(ceil(len(data) * 0.75 / PAGE_BYTES), 100)) * PAGE_TOKENS


def _patches(width: int, height: int, side: int, longest: int, most: int) -> int:
    scale = min(1, longest / max(width, height), sqrt(most * side * side / (width * height)))
    return min(most, ceil(max(1, round(width * scale)) / side) * ceil(max(1, round(height * scale)) / side))


def _dimensions(data: str | None) -> tuple[int, int] | None:
    start = _start(data)
    if data is None or start is None:
        return None
    for length in (_HEADER, _JPEG_HEADER):
        header = _decode(data[start : start + length])
        if not header.startswith(_SIGNATURES):
            break
        width, height = imagesize.get(io.BytesIO(header), exif_rotation=False)
        if width > 0 and height > 0:
            return width, height
    return None


def _start(data: str | None) -> int | None:
    """Where the base64 begins, or None if the content is elsewhere."""
    if not data:
        return None
    if data.startswith("data:"):
        return data.find(",") + 1
    return None if ":" in data[:16] else 0


def _decode(piece: str) -> bytes:
    """Decode a piece cut from standard or URL-safe base64, which may be wrapped in lines."""
    digits = piece.encode("ascii", "ignore").translate(bytes.maketrans(b"-_", b"+/"), b" \r\n=")
    try:
        return binascii.a2b_base64(digits + b"A" * (-len(digits) % 4))
    except binascii.Error:
        return b""
