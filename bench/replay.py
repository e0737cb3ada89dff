"""Times `ctxplan replay`, in processor seconds: python -m bench.replay CORPUS"""

import json
import resource
import subprocess
import sys
from collections.abc import Sequence
from pathlib import Path
from tempfile import TemporaryDirectory

from bench.page import table
from bench.suites import CLAUDE, SUITES, build, conversations

from ctxplan.core.blocks import Json

SHORT = 100  # calls
TIMES = 10


def replay(paths: Sequence[Path], home: Path) -> tuple[int, float]:
    """The calls that the command replayed, and its time from start to exit."""
    before = _spent()
    command = [sys.executable, "-m", "ctxplan", "replay", "--json", *paths]
    output = subprocess.run(command, check=True, stdout=subprocess.PIPE, env={"HOME": str(home)}).stdout
    return json.loads(output)["recorded"]["calls"], _spent() - before


def _spent() -> float:
    usage = resource.getrusage(resource.RUSAGE_CHILDREN)
    return usage.ru_utime + usage.ru_stime


def _saved(path: Path, messages: Sequence[Json]) -> Path:
    path.write_text(json.dumps({"model": CLAUDE, "messages": messages}))
    return path


def scaling(corpus: Path, home: Path) -> tuple[float, float, float]:
    """Seconds to start up, and then for a short transcript, and for a long one that is the short ones end to end."""
    suite = SUITES["single"]
    joined = build(tuple(path for (path,) in conversations(corpus, suite)[::5]), suite)
    messages = [{"role": node.role, "content": node.content} for node in joined.nodes[: 2 * SHORT * TIMES]]
    if len(messages) < 2 * SHORT * TIMES:
        raise SystemExit(f"bench: a fifth of the corpus must hold {SHORT * TIMES:,} calls")
    go_on = {"role": "user", "content": "Go on."}
    starts = range(0, len(messages), 2 * SHORT)
    parts = [_saved(home / f"{at}.json", [go_on, *messages[at + 1 : at + 2 * SHORT]]) for at in starts]
    start_up = min(replay([_saved(home / "least.json", messages[:2])], home)[1] for _ in range(3))
    short, long = (replay(paths, home)[1] - start_up for paths in (parts, [_saved(home / "long.json", messages)]))
    return start_up, short / TIMES, long


def main(corpus: Path) -> None:
    with TemporaryDirectory() as folder:
        start_up, short, long = scaling(corpus, Path(folder))
        calls, seconds = replay([path for (path,) in conversations(corpus, SUITES["single"])], Path(folder))
    timed = {
        "The whole corpus": (calls, seconds - start_up),
        "A short transcript": (SHORT, short),
        "A long transcript": (SHORT * TIMES, long),
    }
    rows = [
        (name, f"{n:,}", f"{start_up + work:.1f}", f"{n / (start_up + work):.0f}") for name, (n, work) in timed.items()
    ]
    print(table(("Replayed", "Calls", "Seconds", "Calls a second"), rows))
    print(f"\nThe long one takes {(start_up + long) / (start_up + short):.1f} times as long as the short one, or")
    print(f"{long / short:.1f} times without the command's start-up of {start_up:.1f} s.")


if __name__ == "__main__":
    main(Path(sys.argv[1]))
