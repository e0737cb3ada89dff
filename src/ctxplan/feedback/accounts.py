"""What the same call would have cost untouched. An estimate, and labelled as one wherever it is shown."""

from ctxplan.core.blocks import total
from ctxplan.core.request import Prompt, Request
from ctxplan.core.snapshot import Progress, plausible_scale
from ctxplan.core.trace import Cause, Miss
from ctxplan.core.usage import Usage


def untouched_size(request: Request, prompt: Prompt, usage: Usage, previous: Progress | None) -> int:
    """The provider's count, plus our estimate of only the difference, so that passthrough saves exactly nothing."""
    sent = total(prompt.head + prompt.history)
    removed = total(request.head + request.history) + request.extras.history_tokens - sent
    if request.remote:  # the provider's copy of the history still lacks what we removed earlier
        return max(0, usage.prompt + removed + (_removed_earlier(request, prompt, previous) if previous else 0))
    return max(0, usage.prompt + round(removed * (plausible_scale(usage.prompt, sent) or 1.0)))


def _removed_earlier(request: Request, prompt: Prompt, previous: Progress) -> int:
    """The head is sent afresh each time, so its share of the last call's difference does not add up."""
    return previous.untouched - previous.prompt - (total(request.head) - total(prompt.head))


def untouched_usage(size: int, first: Usage, output: int, previous: Progress | None, miss: Miss | None) -> Usage:
    """Equally cached: it hits where we hit and misses where we missed, except that it has none of our epochs."""
    if previous is None or not previous.prompt:
        read = first.read
    elif miss and miss.by == "ctxplan":
        read = previous.untouched
    elif miss and miss.cause is not Cause.PROVIDER:
        read = first.read
    else:
        read = round(first.read * previous.untouched / previous.prompt)
    read = min(read, size)
    written = max(0, size - read - first.fresh) if first.written else 0
    long = round(written * first.written_long / first.written) if first.written else 0
    return Usage(size, read, written, long, output)
