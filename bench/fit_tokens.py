"""Fit the cost table of ctxplan.core.tokens to o200k, and print it with its error on held-out text.

    python bench/fit_tokens.py CORPUS [LOCALES]

CORPUS is a folder of *.json.gz runs, each with `messages` in the OpenAI chat format. LOCALES is a folder of gettext
catalogs, /usr/share/locale by default, which supplies text in other languages. Needs numpy and bpe-openai.
"""

import base64
import gzip
import json
import random
import re
import sys
import uuid
from collections import defaultdict
from collections.abc import Iterator
from pathlib import Path

import bpe_openai
import numpy as np

from ctxplan.core.tokens import pairs

LANGUAGES = {"Chinese": "zh_CN", "Japanese": "ja", "Korean": "ko", "Russian": "ru", "German": "de", "French": "fr"}
SIZE, PER_KIND = 4000, 1500
Sample = tuple[str, bool, str]  # kind, held out, text


def kind_of(role: str, text: str) -> str:
    if text.lstrip().startswith(('{"', "[{", "{\n", "[\n")):
        return "JSON"
    if role == "assistant":
        return "prose"
    return "code" if len(re.findall(r"\b(?:def|func|fn|return|import|const)\b", text)) > len(text) / 500 else "logs"


def recorded(corpus: Path) -> Iterator[Sample]:
    for number, path in enumerate(sorted(corpus.rglob("*.json.gz"))):
        for message in json.loads(gzip.decompress(path.read_bytes()))["messages"]:
            text = message.get("content")
            if isinstance(text, str) and len(text) >= 500:
                yield kind_of(message["role"], text[:SIZE]), number % 3 == 0, text[:SIZE]


def translated(locales: Path) -> Iterator[Sample]:
    for language, code in LANGUAGES.items():
        catalogs = [path for path in sorted((locales / code).rglob("*.mo")) if not path.name.startswith("iso")]
        for number, path in enumerate(catalogs):
            strings = path.read_bytes().decode(errors="replace").split("\0")
            text = "\n".join(s for s in strings if len(s) > 20 and not s.isascii() and "\ufffd" not in s)
            for start in range(0, min(len(text) - 1500, 12000), 1500):
                yield language, number % 3 == 0, text[start : start + 1500]


def generated(rng: random.Random) -> Iterator[Sample]:
    for number in range(90):
        held, data = number % 3 == 0, rng.randbytes(1500)
        yield "base64", held, (base64.b64encode if number % 2 else base64.encodebytes)(data).decode()
        ids = "\n".join(str(uuid.UUID(bytes=rng.randbytes(16))) for _ in range(60))
        yield "hex", held, data.hex() if number % 2 else ids
        yield "emoji", held, "".join(chr(rng.randrange(0x1F400, 0x1F650)) + rng.choice(["", " ok "]) for _ in range(99))


def fit(shares: np.ndarray) -> np.ndarray:
    """Bounded least squares on the relative error, by coordinate descent. Rare pairs stay near half a token."""
    ridge = 2e-6 * len(shares)
    gram = shares.T @ shares + ridge * np.eye(256)
    target, costs = shares.sum(axis=0) + ridge * 0.5, np.full(256, 0.5)
    for _ in range(1000):
        for n in range(256):
            costs[n] = min(max(costs[n] + (target[n] - gram[n] @ costs) / gram[n, n], 0.01), 2.55)
    return np.rint(costs * 100).astype(np.uint8)


def main(corpus: str, locales: str = "/usr/share/locale") -> None:
    rng, encoding = random.Random(0), bpe_openai.get_encoding("o200k_base")
    groups = defaultdict(list)
    for sample in sorted({*recorded(Path(corpus)), *translated(Path(locales)), *generated(rng)}):
        groups[sample[0]].append(sample)
    samples = [sample for group in groups.values() for sample in rng.sample(group, min(len(group), PER_KIND))]
    kinds, held, texts = zip(*samples, strict=True)
    kind, test = np.array(kinds), np.array(held)
    true = np.array([len(encoding.encode(text, disallowed_special=())) for text in texts])
    shares = np.array([np.bincount(np.frombuffer(pairs(t), np.uint8), minlength=256) for t in texts]) / true[:, None]
    costs = fit(shares[~test])
    for row in costs.reshape(16, 16):
        print("   ", row.tobytes().hex(" "))
    print("\n| Text | Samples | Mean error | 95% are within | Worst |\n|---|---|---|---|---|")
    for name in groups:
        error = shares[test & (kind == name)] @ costs / 100 - 1
        spread, worst = np.percentile(abs(error), [95, 100])
        print(f"| {name} | {len(error)} | {error.mean():+.0%} | {spread:.0%} | {worst:.0%} |")


if __name__ == "__main__":
    main(*sys.argv[1:])
