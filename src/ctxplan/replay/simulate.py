"""Runs a recording through the engine's pure phases, with a model of the cache in place of the provider.

`Engine` would parse, serialise and store each whole request. Here the blocks are read once, and the decisions are
the same.
"""

from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

from msgspec import Struct
from msgspec.structs import replace

from ctxplan.bind import bind
from ctxplan.core.blocks import total
from ctxplan.core.catalog import make_catalog
from ctxplan.core.layout import Layout
from ctxplan.core.profiles import Profile
from ctxplan.core.request import Message, Prompt, Request
from ctxplan.core.settings import Settings
from ctxplan.core.snapshot import Progress, Snapshot, Statistics
from ctxplan.core.trace import Miss, ModelCall
from ctxplan.core.usage import Usage
from ctxplan.feedback.misses import find_miss
from ctxplan.feedback.record import Attempt, progress_after
from ctxplan.feedback.statistics import learn
from ctxplan.models import find_profile
from ctxplan.optimize import RULES, Optimized, optimize
from ctxplan.optimize.draft import Draft, Rule
from ctxplan.plan import make_plan
from ctxplan.plan.render import render
from ctxplan.replay.cache import Cache
from ctxplan.replay.evidence import Quote, missing
from ctxplan.replay.recording import Recording, Step

SECRET = b"replay"
_NO_BYTES = Message("", {}, b"")


class Conditions(Struct, frozen=True):
    """How a replay departs from the recording."""

    model: str = ""
    """To take the place of the recorded one."""
    pauses: bool = True
    lifetime: int = 0
    """Of the client's own cache markers, in seconds. 0 for the model's shortest."""


@dataclass(frozen=True)
class Outcome:
    step: Step
    optimized: Optimized
    usage: Usage
    miss: Miss | None
    missing: Sequence[Quote]

    @property
    def draft(self) -> Draft:
        return self.optimized.draft

    @property
    def cost(self) -> float:
        return self.draft.snapshot.profile.cost(self.usage)


def simulate(
    recording: Recording, settings: Settings, rules: Sequence[Rule] = RULES, conditions: Conditions | None = None
) -> Iterator[Outcome]:
    """The outcome of each call in turn. The client marks its cache well, so without rules this is the baseline."""
    conditions = conditions or Conditions()
    providers: dict[str, _Provider] = {}
    left: dict[int | None, tuple[Layout, Progress | None]] = {}
    followers = Counter(step.follows for step in recording.steps)
    for number, (step, now) in enumerate(zip(recording.steps, clock(recording, conditions), strict=True)):
        model = conditions.model or step.call.model
        provider = providers.get(model) or providers.setdefault(model, _Provider(model, settings, recording))
        followers[step.follows] -= 1
        layout, previous = (left.get if followers[step.follows] else left.pop)(step.follows, (Layout(), None))
        snapshot = Snapshot(settings, provider.profile, now, SECRET, layout, previous, provider.statistics)
        request = _marked(replace(step.request, model=model), provider.profile, conditions.lifetime)
        attempt = provider.answer(_decide(request, snapshot, rules), step)
        start = Progress("replay", previous.step + 1 if previous else 1, now, model)
        left[number] = attempt.draft.layout, provider.learn(attempt, progress_after(start, request, [attempt]))
        assert attempt.usage
        miss = find_miss(attempt.in_force, attempt.draft, attempt.usage)
        yield Outcome(step, attempt.optimized, attempt.usage, miss, missing(step.quotes, attempt.draft))


def clock(recording: Recording, conditions: Conditions) -> Iterator[float]:
    """A call without a time comes at once after the one before."""
    times = [step.call.time if conditions.pauses else None for step in recording.steps]
    now = next((time for time in times if time is not None), 0.0)
    for time in times:
        yield (now := max(now, time or now))


def _marked(request: Request, profile: Profile, lifetime: int) -> Request:
    if profile.cache != "markers":
        return request
    head, history = (
        (*blocks[:-1], blocks[-1].with_marker(lifetime or profile.lifetime)) if blocks else ()
        for blocks in (request.head, request.history)
    )
    return replace(request, head=head, history=history)


def _decide(request: Request, snapshot: Snapshot, rules: Sequence[Rule]) -> Attempt:
    """As `Engine.decide`, without the bytes."""
    catalog = make_catalog(request, request.history)
    in_force = render(catalog, snapshot.layout)
    plan = make_plan(catalog, in_force, snapshot)
    facts = bind(catalog, snapshot.settings.protect).facts if rules else ()
    optimized = optimize(Draft(catalog, facts, plan, snapshot, snapshot.layout, in_force), rules)
    sent = optimized.draft.rendered
    return Attempt(in_force, optimized, Prompt(sent.head, sent.history), _NO_BYTES, {})


class _Provider:
    """One model's cache, and what the engine has learnt of that model."""

    def __init__(self, model: str, settings: Settings, recording: Recording) -> None:
        self.profile, self.statistics = find_profile(model, settings.models), Statistics()
        self._cache, self._scale = Cache(self.profile), recording.token_scale or self.profile.token_scale

    def answer(self, attempt: Attempt, step: Step) -> Attempt:
        draft, recorded = attempt.draft, step.call.usage
        sent = draft.rendered
        usage = self._cache.charge(sent.ids, sent.ends, draft.layout.markers, draft.snapshot.now, self._scale)
        output = (recorded.output if recorded else 0) or round(total(step.reply) * self._scale)
        return replace(attempt, outcome=ModelCall(200, sent.tokens, 0.0, usage=replace(usage, output=output)))

    def learn(self, attempt: Attempt, progress: Progress) -> Progress:
        assert attempt.outcome
        self.statistics = learn(self.statistics, attempt.draft.snapshot, [attempt.outcome], schema_growth=0)
        return progress
