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
from ctxplan.bind.facts import RoundFacts
from ctxplan.core.blocks import total
from ctxplan.core.catalog import Catalog, make_catalog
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
    text_only: bool = False
    """The recorded usage is ignored, so that prompts hold only what the transcript does."""


class Arm(Struct, frozen=True):
    """One way to treat a conversation. Without rules it is the baseline: a client that marks its cache well."""

    settings: Settings
    rules: Sequence[Rule] = RULES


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
    return (outcome for (outcome,) in side_by_side(recording, [Arm(settings, rules)], conditions or Conditions()))


def side_by_side(recording: Recording, arms: Sequence[Arm], conditions: Conditions) -> Iterator[list[Outcome]]:
    """Each call's outcome in each arm. They share the client's request and what is bound from it."""
    settings, runs = arms[0].settings, [_Run(arm, recording) for arm in arms]
    for number, (step, now) in enumerate(zip(recording.steps, clock(recording, conditions), strict=True)):
        request = replace(step.request, model=conditions.model or step.call.model)
        request = marked(request, find_profile(request.model, settings.models), conditions.lifetime)
        catalog = make_catalog(request, request.history)
        facts = bind(catalog, settings.protect).facts
        yield [run.call(number, catalog, facts, now) for run in runs]


def clock(recording: Recording, conditions: Conditions) -> Iterator[float]:
    """A call without a time comes at once after the one before."""
    times = [step.call.time if conditions.pauses else None for step in recording.steps]
    now = next((time for time in times if time is not None), 0.0)
    for time in times:
        yield (now := max(now, time or now))


def marked(request: Request, profile: Profile, lifetime: int) -> Request:
    """With a tidy client's markers: at the end of the system text, and of the history."""
    if profile.cache != "markers":
        return request
    head, history = (
        (*blocks[:-1], blocks[-1].with_marker(lifetime or profile.lifetime)) if blocks else ()
        for blocks in (request.head, request.history)
    )
    return replace(request, head=head, history=history)


@dataclass
class _Model:
    profile: Profile
    cache: Cache
    statistics: Statistics


class _Run:
    """One arm's state: what the store and the provider would hold."""

    def __init__(self, arm: Arm, recording: Recording) -> None:
        self._arm, self._recording = arm, recording
        self._models: dict[str, _Model] = {}
        self._left: dict[int | None, tuple[Layout, Progress | None]] = {}
        self._followers = Counter(step.follows for step in recording.steps)

    def call(self, number: int, catalog: Catalog, facts: tuple[RoundFacts, ...], now: float) -> Outcome:
        step, request = self._recording.steps[number], catalog.request
        model, (layout, previous) = self._model(request.model), self._adopt(step.follows)
        snapshot = Snapshot(self._arm.settings, model.profile, now, SECRET, layout, previous, model.statistics)

        in_force = render(catalog, layout)
        plan = make_plan(catalog, in_force, snapshot)
        optimized = optimize(Draft(catalog, facts, plan, snapshot, layout, in_force), self._arm.rules)

        draft, sent = optimized.draft, optimized.draft.rendered
        usage = self._bill(model, draft, step)
        answer = ModelCall(200, sent.tokens, 0.0, usage=usage)
        attempt = Attempt(in_force, optimized, Prompt(sent.head, sent.history), _NO_BYTES, {}, answer)
        start = Progress("replay", previous.step + 1 if previous else 1, now, request.model)
        self._left[number] = draft.layout, progress_after(start, request, [attempt])
        model.statistics = learn(model.statistics, snapshot, [answer], schema_growth=0)
        return Outcome(step, optimized, usage, find_miss(in_force, draft, usage), missing(step.quotes, draft))

    def _model(self, name: str) -> _Model:
        if name not in self._models:
            profile = find_profile(name, self._arm.settings.models)
            self._models[name] = _Model(profile, Cache(profile), Statistics())
        return self._models[name]

    def _adopt(self, follows: int | None) -> tuple[Layout, Progress | None]:
        """A layout is kept only until the last request that builds on it."""
        self._followers[follows] -= 1
        return (self._left.get if self._followers[follows] else self._left.pop)(follows, (Layout(), None))

    def _bill(self, model: _Model, draft: Draft, step: Step) -> Usage:
        sent, scale = draft.rendered, self._recording.token_scale or model.profile.token_scale
        usage = model.cache.charge(sent.ids, sent.ends, draft.layout.markers, draft.snapshot.now, scale)
        recorded = step.call.usage.output if step.call.usage else 0
        return replace(usage, output=recorded or round(total(step.reply) * scale))
