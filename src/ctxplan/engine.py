"""The five phases, in order: Plan, Bind, Optimize, Execute, Feedback."""

import logging
import time
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial
from urllib.parse import urlsplit

from msgspec.structs import replace

from ctxplan.bind import Bound, bind
from ctxplan.bind.lineage import find_lineage, follow_remote, open_round, with_hidden_rounds
from ctxplan.core.blocks import Block, Role, digest
from ctxplan.core.catalog import make_catalog
from ctxplan.core.errors import StoreError
from ctxplan.core.extras import NO_EXTRAS, Extras
from ctxplan.core.layout import Splice
from ctxplan.core.request import Kept, Message, Prompt, Request
from ctxplan.core.settings import Mode, Settings
from ctxplan.core.snapshot import Progress, Snapshot
from ctxplan.dialects.base import Dialect
from ctxplan.execute.wire import compile_prompt, read_request, write_request
from ctxplan.feedback.record import Attempt, ledger_row, make_trace, progress_after
from ctxplan.feedback.statistics import learn
from ctxplan.models import find_profile
from ctxplan.optimize import REPLAY, RULES, Optimized, optimize
from ctxplan.optimize.draft import Draft, Rule
from ctxplan.plan import make_plan
from ctxplan.plan.render import render
from ctxplan.store import Call, Commit, Store, Stored

log = logging.getLogger("ctxplan")


@dataclass
class Job:
    """One request of a client's, on its way through the phases. It may take several attempts."""

    dialect: Dialect
    message: Message
    request: Request
    snapshot: Snapshot
    rules: Sequence[Rule]
    key: str
    start: Progress
    parent: Stored
    """The stored layout that the next attempt builds on."""
    attempts: list[Attempt]
    warnings: list[str]
    sent: Stored = Stored()  # noqa: RUF009 (it is frozen)
    call_id: int = 0
    kept: Kept | None = None
    """The reply that the request continues, if the provider holds the history."""


@dataclass(frozen=True)
class Engine:
    store: Store
    settings: Settings = Settings()  # noqa: RUF009 (it is frozen)
    clock: Callable[[], float] = time.time
    rules: Sequence[Rule] = RULES
    always: Sequence[Rule] = ()
    """Rules that run even where `rules` do not: in mode off, under a bypass and after a failure."""

    @property
    def space(self) -> str:
        """Requests that went untouched must not adopt each other's layouts with edited ones."""
        return "off" if self.settings.mode is Mode.OFF else "live"

    def load(
        self,
        dialect: Dialect,
        message: Message,
        replay_only: bool = False,
        exact: bool = False,
        extras: Extras = NO_EXTRAS,
    ) -> Job:
        """Read a request, and load the snapshot: all that the pure phases may know."""
        request, now = _with_extras(read_request(dialect, message), extras), self.clock()
        if request.continues:
            lineage = follow_remote(self.store, self.space, request)
            request = replace(request, continues=lineage.kept.id) if lineage.kept else request
        else:
            lineage = find_lineage(self.store, self.space, request.history, exact)
        previous, profile = lineage.previous, find_profile(request.model, self.settings.models, self.settings.upstream)
        statistics = self.store.statistics(self._subject(dialect, request))
        ceiling = previous.ceiling if previous and previous.model == request.model else 0
        snapshot = Snapshot(
            self.settings, profile, now, self.store.secret, lineage.layout, previous, statistics, ceiling
        )
        goes_on = previous and not self.store.went_on_otherwise(previous, lineage.key)
        conversation = previous.conversation if previous and goes_on else digest(lineage.key, str(time.time_ns()))[:12]
        start = Progress(conversation, previous.step + 1 if previous else 1, now, request.model)
        rules = () if self.settings.mode is Mode.OFF else REPLAY if replay_only else self.rules
        warnings = ["earlier history lives with the provider, so only what is new can be reduced"] * request.remote
        warnings += extras.warnings
        return Job(
            dialect,
            message,
            request,
            snapshot,
            rules,
            lineage.key,
            start,
            lineage.parent,
            [],
            warnings,
            kept=lineage.kept,
        )

    def decide(self, job: Job, hidden: tuple[Block, ...] = ()) -> Attempt:
        """Plan, Bind and Optimize, and the bytes that follow from them. Nothing is stored."""
        snapshot = job.snapshot
        history = with_hidden_rounds(job.request.history, snapshot.layout.splices, job.dialect) + hidden
        catalog = make_catalog(job.request, job.request.extras.opening + open_round(job.kept, job.dialect) + history)
        in_force = render(catalog, snapshot.layout)
        plan = make_plan(catalog, in_force, snapshot)
        bound = Bound() if job.rules in ((), REPLAY) else bind(catalog, self.settings.protect)
        if bound.failure:
            job.rules, job.warnings = REPLAY, [*job.warnings, f"{bound.failure}, so new content passed untouched"]
        rules = (*self.always, *job.rules) if job.rules in ((), REPLAY) else job.rules
        optimized = optimize(Draft(catalog, bound.facts, plan, snapshot, snapshot.layout, in_force), rules)
        return Attempt(in_force, optimized, *self._serialise(job, optimized), bound.ms)

    def execute(self, job: Job, attempt: Attempt, hidden: tuple[Block, ...] = ()) -> Attempt:
        """Make the layout and its originals durable. Only then may the attempt that this returns be sent."""
        layout, draft = attempt.draft.layout, attempt.draft
        # Retries and replicas compute the same id, so that they agree on one layout.
        id = digest(self.space, job.parent.id or "", job.request.model, *_inputs(job, draft))
        commit = Commit(id, job.parent, layout, attempt.optimized.artifacts)
        try:
            job.sent, job.call_id = self.store.commit(commit, self._call(job, [*job.attempts, attempt], id))
        except StoreError as error:
            log.warning("%s", error)
            job.warnings.append("the store could not be written, so new content passed untouched")
            job.rules, job.sent = job.rules and REPLAY, job.parent
            return self.decide(job, hidden)
        if job.sent.layout == layout:
            return attempt
        theirs = Optimized(
            draft.under(job.sent.layout), (), (), (), ("an earlier try of this request chose the layout",)
        )
        return Attempt(attempt.in_force, theirs, *self._serialise(job, theirs), attempt.bind_ms)

    def feedback(
        self, job: Job, reply: str | None, thinking: str | None, splice: Splice | None, kept: Kept | None = None
    ) -> None:
        """Record what happened, and what the next request and the next plan must know of it."""
        try:
            self._record(job, reply, thinking, splice, kept)
        except StoreError as error:
            log.warning("%s", error)
        except Exception as error:  # the reply is paid for, and the client must get it
            log.warning("recording a call failed with %s", type(error).__name__)

    def _record(
        self, job: Job, reply: str | None, thinking: str | None, splice: Splice | None, kept: Kept | None
    ) -> None:
        call = self._call(job, job.attempts, job.sent.id or "")
        call = replace(call, reply=reply, thinking=thinking, splice=splice, kept=kept)
        if job.attempts[-1].rejected or not job.sent.id:
            call = replace(call, key=None, reply=None, kept=None)  # no later request follows from it
        provider = self._provider(job.dialect)
        rows = [
            ledger_row(call.run_id, job.start.step, provider, each, each.outcome)
            for each in job.attempts
            if each.outcome
        ]
        rows += [replace(row, run_id=call.run_id, step=job.start.step) for row in job.request.extras.bills]
        before = job.attempts[0].draft.snapshot
        growth = max(0, call.progress.tool_tokens - before.previous.tool_tokens) if before.previous else 0
        taught = replace(before, statistics=job.snapshot.statistics)
        # Usage that counts history we cannot see says nothing of our estimate.
        calls = [replace(each, estimate=0) if job.request.remote else each for each in call.trace.model_calls]
        lesson = partial(learn, snapshot=taught, calls=calls, schema_growth=growth)
        self.store.finish(call, rows, self._subject(job.dialect, job.request), lesson)

    def _serialise(self, job: Job, optimized: Optimized) -> tuple[Prompt, Message]:
        prompt = compile_prompt(optimized.draft)
        return prompt, write_request(job.dialect, job.message, optimized.draft, prompt)

    def _call(self, job: Job, attempts: Sequence[Attempt], layout: str) -> Call:
        trace = make_trace(job.dialect.NAME, job.request, attempts, job.warnings)
        progress, run_id = progress_after(job.start, job.request, attempts), job.request.label or job.start.conversation
        return Call(run_id, job.key, len(job.request.history), layout, progress, trace, id=job.call_id)

    def _provider(self, dialect: Dialect) -> str:
        return urlsplit(self.settings.upstream).hostname or "" if self.settings.upstream else dialect.PROVIDER

    def _subject(self, dialect: Dialect, request: Request) -> str:
        """Statistics belong to one model at one upstream."""
        return digest(self.settings.upstream or "", dialect.NAME, request.model)


def _with_extras(request: Request, extras: Extras) -> Request:
    """The history stays the client's, so that sources never change which conversation this is."""
    tools = sum(block.role is Role.TOOL for block in request.head)
    return replace(
        request, head=request.head[:tools] + extras.tools + request.head[tools:] + extras.system, extras=extras
    )


def _inputs(job: Job, draft: Draft) -> list[str]:
    """All that two requests must share for one's layout to serve the other."""
    snapshot, extras = job.snapshot, job.request.extras
    errors = repr((len(snapshot.overflows), sorted(snapshot.statistics.refused), snapshot.layout.drops_thinking))
    blocks = job.request.head + draft.catalog.history
    policy = repr((draft.plan.window, len(job.rules), snapshot.settings.mode, snapshot.settings.protect))
    texts = [note.text for note in extras.notes] + [summary.text for summary in extras.summaries]
    added = repr((texts, sorted(extras.pinned), sorted(extras.finished), [spill.ref for spill in extras.spills]))
    return [errors, policy, added, *[f"{block.id}{block.marker}" for block in blocks]]
