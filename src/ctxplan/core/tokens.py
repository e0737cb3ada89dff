"""An offline estimate of o200k tokens, with no tokenizer."""

import string
import zlib

# Sixteen classes of UTF-8 byte, so that two neighbours fit in one byte. Unlisted bytes are in class 0.
_MEMBERS = (
    b"",  # quotes, brackets and other punctuation
    b"aeiouy",
    b"cdghlmnprst",
    b"bfjkqvwxz",
    string.ascii_uppercase.encode(),
    string.digits.encode(),
    b" ",
    b"\r\n",
    b"\t",
    b"-=*#~",  # these draw rules, whose long runs are one token
    b"._/",  # these join the word that follows
    bytes([*range(9), 11, 12, *range(14, 32), 127, *range(0xEE, 0x100)]),  # controls, emoji
    bytes(range(0x80, 0xC0)),  # continuation bytes
    bytes(range(0xC0, 0xE2)),  # accents and other alphabets
    bytes(range(0xE2, 0xE4)),  # symbols, box drawing, kana
    bytes(range(0xE4, 0xEE)),  # Han, Hangul
)
_CLASSES = bytes(next((n for n, members in enumerate(_MEMBERS) if byte in members), 0) for byte in range(256))

# Hundredths of a token for a byte of the column's class after one of the row's, from bench/fit_tokens.py.
_COSTS = bytes.fromhex("""
    14 5b 77 5d 7d 78 49 18 57 5b 52 0c 32 e2 02 3a
    2d 07 0e 09 56 37 23 7c 90 39 32 33 32 44 4b 19
    1a 01 0a 19 3d 58 1f 67 93 27 07 28 32 19 01 01
    31 01 11 0d 90 44 1a 76 3a 4c 01 34 32 93 53 34
    40 07 07 57 0f 8b 19 5d 65 44 0c 24 32 7b 40 21
    21 58 86 8a e8 1c 3d 65 22 53 6f 10 32 26 22 23
    31 31 1d 35 3d bd 05 01 4d 5f 4e b4 32 20 42 16
    23 5a 79 3f 55 58 50 05 13 3d 7b 5c 32 7e 34 0e
    96 57 1c 2d a2 53 36 21 1a 3f 68 32 32 83 45 1e
    2d 3e 69 6b 6e 52 21 01 70 04 82 01 32 e0 3d 15
    01 59 5b 34 5c 73 14 3b 32 1d 0f 20 32 94 46 4d
    47 32 31 32 32 32 2d 32 32 32 31 32 59 33 32 32
    62 61 56 96 75 ab 01 87 38 77 22 5c 0a 01 2f 0f
    32 32 32 32 32 32 32 32 32 32 32 32 12 32 32 32
    32 32 32 32 32 32 32 32 32 32 32 32 09 32 32 32
    32 32 32 32 32 32 32 32 32 32 32 32 2a 32 32 32
""")
# A text of more characters than this is measured by evenly spaced pieces.
_SAMPLED_ABOVE, _PIECES, _PIECE = 4_000_000, 500, 1000


def pairs(text: str) -> bytes:
    """For each byte of the text, its class in the low four bits and the previous byte's in the high four."""
    classes = text.encode("utf-8", "surrogatepass").translate(_CLASSES)
    number = int.from_bytes(classes, "little")  # one long integer shifts every byte at C speed
    return (number << 12 | number).to_bytes(len(classes) + 1, "little")[:-1]


def estimate(text: str) -> int:
    """Estimate the o200k tokens in `text` from which kinds of byte follow which.

    A few hundred characters or more of code, English, JSON or base64 come within 15% as a rule, and logs and other
    languages, CJK included, within 25%. docs/reducers.md has the measured spread.
    """
    if len(text) > _SAMPLED_ABOVE:
        sample = "".join([text[start : start + _PIECE] for start in range(0, len(text), len(text) // _PIECES)])
        return estimate(sample) * len(text) // len(sample)
    costs = pairs(text).translate(_COSTS)
    # The low half of an Adler-32 is the sum of the bytes, exact for 256 of them and much faster than sum().
    hundredths = sum(zlib.adler32(costs[start : start + 256], 0) & 0xFFFF for start in range(0, len(costs), 256))
    return (hundredths + 99) // 100
