"""The table's cells, kept in a file so that one can be measured again alone."""

from collections.abc import Mapping
from pathlib import Path

import msgspec
from bench.score import Cell

FILE = Path(__file__).with_name("results.jsonl")


class Result(msgspec.Struct, frozen=True, omit_defaults=True):
    row: str
    suite: str
    cell: Cell
    every: int = 1
    """It was measured on every Nth conversation."""
    balanced: Cell | None = None
    """For an ablation: the whole optimizer, in the same run."""


Results = Mapping[tuple[str, str], Result]


def load() -> Results:
    kept = msgspec.json.Decoder(Result).decode_lines(FILE.read_bytes()) if FILE.exists() else []
    return {(each.row, each.suite): each for each in kept}


def keep(*measured: Result) -> None:
    results = {**load(), **{(each.row, each.suite): each for each in measured}}
    FILE.write_bytes(msgspec.json.Encoder().encode_lines([results[key] for key in sorted(results)]))
