"""One request of a client's, from its arrival to its reply, with any retries and hidden rounds between.

An exchange does no networking, so that every transport can share it:

    while not exchange.done:
        send `exchange.outgoing` upstream, and perhaps call `catch_up()` while the model works
        for a stream: give the client `feed(chunk)` for each chunk, and then `end_stream()`
        otherwise: call `receive(status, body)`, and once done give the client what it returned
"""

import dataclasses
import threading
import time

import msgspec
from msgspec.structs import replace

from ctxplan.core.blocks import Block, Json, Role, digest
from ctxplan.core.extras import NO_EXTRAS, Extras
from ctxplan.core.layout import Splice
from ctxplan.core.request import RESTORE_TOOL, Answer, Kept, Message, Reply
from ctxplan.core.settings import Mode
from ctxplan.core.tokens import estimate
from ctxplan.core.trace import Handling, Restore
from ctxplan.core.usage import Usage
from ctxplan.dialects.base import Dialect
from ctxplan.engine import Engine
from ctxplan.execute import outgrown
from ctxplan.execute.answers import LIMIT_REACHED, answer
from ctxplan.execute.originals import Originals
from ctxplan.execute.recovery import recover
from ctxplan.execute.redact import redact
from ctxplan.execute.relay import BROKE_OFF, IN_STREAM, NOT_UNDERSTOOD, UNFAMILIAR, Relay
from ctxplan.feedback.record import Attempt, progress_after
from ctxplan.optimize import REPLAY
from ctxplan.recorder import Delivery, delivery_of
from ctxplan.shadow import Shadow

STOPPED = "[ctxplan ended this turn, because the model kept asking to restore text.]"
_RECOVERABLE = (200, 400, 413, 422)  # 200 is a stream that opens with an error


class Exchange:
    """Made by `open_exchange`."""

    def __init__(
        self, engine: Engine, dialect: Dialect, message: Message, bypass: bool = False, extras: Extras = NO_EXTRAS
    ) -> None:
        engine.settle()  # the call that this one follows from may be yet to record
        self._engine, self._dialect = engine, dialect
        self._job = engine.load(dialect, message, replay_only=bypass, extras=extras)
        self._job.warnings += ["the client asked for a bypass, so new content passed untouched"] * bypass
        self._bodies: list[Json] = []
        self._items: list[Json] = []  # all that the model has said and been answered
        self._salt = digest(self._job.key)
        self._relay: Relay | None = None
        self._splice: Splice | None = None
        self._kept: Kept | None = None
        self._writing = threading.Lock()
        self.done = self.behind = False
        self._prepare()
        self._raw_size = outgrown.raw_size(message, self.outgoing, self._job.attempts[-1].draft)
        self._job.warnings += [outgrown.WARNING] * bool(self._raw_size)

    @property
    def outgoing(self) -> Message:
        return self._job.attempts[-1].message

    @property
    def call_id(self) -> int:
        return self._job.call_id

    @property
    def streaming(self) -> bool:
        """Whether the client has been given part of a stream, so that an error must come as an event."""
        return self._relay is not None and self._relay.begun

    @property
    def complete(self) -> bool:
        """Whether the upstream's stream has had its last event, so that it no longer matters how it closes."""
        return self._relay is not None and self._relay.is_complete()

    def catch_up(self) -> None:
        """If the exchange is `behind`, write what could wait until the request had left. That sets `call_id`."""
        with self._writing:
            if self.behind:
                self._engine.commit_sent(self._job)
                self.behind = False

    def feed(self, chunk: bytes) -> bytes:
        if self._relay is None:
            self._relay = Relay(self._dialect, self._job.attempts[-1].prompt, self._answers_restores)
        return outgrown.report_in_events(self._dialect, self._relay.feed(chunk), self._raw_size)

    def end_stream(self) -> bytes:
        self.feed(b"")
        assert self._relay is not None
        ending = self._relay.end_round()
        if ending.body is not None:
            notice = self._on_reply(ending.body)
            events = ending.data + (self._relay.close(notice) if self.done else b"")
            return outgrown.report_in_events(self._dialect, events, self._raw_size)
        self._record(200, ending.usage, error=IN_STREAM if ending.error else BROKE_OFF)
        if ending.untouched and ending.error and self._recovers(200, ending.error):
            self._relay = self._relay if self._relay.begun else None
            return b""
        self._finish()
        return ending.data

    def receive(self, status: int, content: bytes) -> bytes:
        if status != 200:
            error = content[:4000].decode(errors="replace")
            self._record(status, None, error=f"HTTP {status}")
            if self._recovers(status, error):
                return b""
            self._finish()
            return self._relay.fail(status, content) if self._relay and self.streaming else content
        try:
            body = msgspec.json.decode(content)  # an object, or the array that Gemini streams without SSE
        except ValueError:
            body = {}
        notice = self._on_reply(body)
        content = msgspec.json.encode(self._dialect.merge(self._bodies, notice)) if self._splice else content
        return outgrown.report_in_body(self._dialect, content, self._raw_size)

    def abort(self, reason: str) -> bytes:
        """End without a reply. Returns an error for the client, as an event if its stream has begun."""
        if not self.done:
            self._record(0, self._relay.usage() if self._relay else None, error=reason)
            self._finish()
        error = msgspec.json.encode(self._dialect.error(502, f"ctxplan: {reason}"))
        return self._relay.fail(502, error) if self._relay and self.streaming else error

    @property
    def _answers_restores(self) -> bool:
        draft = self._job.attempts[-1].draft
        return draft.layout.restore_tool and draft.tool == RESTORE_TOOL and not draft.catalog.client_restores

    @property
    def _hid(self) -> bool:
        return any(each.outcome and each.outcome.restores for each in self._job.attempts)

    def _hidden(self) -> tuple[Block, ...]:
        return self._dialect.read_items(self._items, self._salt)

    def _prepare(self) -> None:
        hidden = self._hidden()
        self._execute(self._engine.decide(self._job, hidden), hidden)

    def _execute(self, attempt: Attempt, hidden: tuple[Block, ...]) -> None:
        self._began = time.perf_counter()
        behind = not self._job.attempts and self._engine.may_send_first(attempt)
        self._job.attempts.append(attempt if behind else self._engine.execute(self._job, attempt, hidden))
        self.behind = behind
        self._sent_at = time.perf_counter()

    def _record(self, status: int, usage: Usage | None, **details: object) -> None:
        self.catch_up()
        attempts = self._job.attempts
        attempts[-1] = attempts[-1].answered(status, usage, time.perf_counter() - self._sent_at, **details)
        self._job.timed("execute", self._began)

    def _recovers(self, status: int, error: str) -> bool:
        """Prepare another attempt, if one could fare better. It never sends the same bytes again."""
        job, failed = self._job, self._job.attempts[-1]
        attempt = failed
        while status in _RECOVERABLE and job.rules and (recovery := recover(error, attempt.draft, attempt.prompt)):
            job.snapshot = recovery.snapshot
            attempt = self._engine.decide(job, self._hidden())
            if attempt.estimate < failed.estimate if recovery.too_long else attempt.message != failed.message:
                job.flag(recovery.handling, recovery.reason)
                self._execute(attempt, self._hidden())
                return True
            if job.rules is REPLAY or not recovery.too_long:
                break
        return False

    def _on_reply(self, body: Json) -> str:
        """Answer the reply's restore calls, and go on or finish. Returns any notice for the client."""
        try:
            reply = self._dialect.reply(body)
            items = redact(reply.items, self._engine.settings.redact)  # they may be stored, and sent again
            blocks = self._dialect.read_items(items)
            if self._bodies or any(block.name == RESTORE_TOOL for block in blocks):
                self._dialect.merge([*self._bodies, body], STOPPED)  # to fail now, while it can still be passed on
        except UNFAMILIAR:
            self._record(200, None, error=NOT_UNDERSTOOD)
            self._finish()
            return ""
        calls = [block for block in blocks if block.role is Role.CALL]
        answers = [self._answer(call) for call in calls if call.name == RESTORE_TOOL and self._answers_restores]
        self._bodies.append(body)
        answered = self._dialect.answers(answers) if answers else []
        self._items += items + answered
        if reply.kept_as and self._job.rules:
            handle = self._kept.handle if self._kept and self._relay else reply.kept_as
            self._kept = Kept(handle, reply.kept_as, [call.item for call in calls if call.item] + answered)
        self._record_reply(reply, answers)
        only_restores = bool(answers) and len(answers) == len(calls) and not reply.truncated
        if only_restores and len(self._bodies) <= self._engine.settings.restore.max_rounds + 1:
            self._go_on()
            return ""
        notice = STOPPED if only_restores else ""
        if only_restores:
            self._job.flag(Handling.REFUSED, "the model went on restoring after the cap, so its turn was ended")
        self._finish(self._dialect.merge(self._bodies, notice) if self._hid else body)
        return notice

    def _answer(self, call: Block) -> Answer:
        if len(self._bodies) >= self._engine.settings.restore.max_rounds:
            self._job.flag(Handling.DEGRADED, "the model reached the cap on restores, and was told to go on without")
            return Answer(call, LIMIT_REACHED, error=True)
        draft = self._job.attempts[-1].draft
        return answer(call, draft, Originals(self._engine.store, draft, self._job.flag))

    def _record_reply(self, reply: Reply, answers: list[Answer]) -> None:
        restores = tuple(Restore(each.call.text[:200], not each.error, estimate(each.text)) for each in answers)
        details = {"stop": reply.stop, "truncated": reply.truncated, "thinking_dropped": reply.thinking_dropped}
        self._record(200, reply.usage, restores=restores, **details)

    def _go_on(self) -> None:
        """A hidden round is the next call of the conversation, except that the client never sees it."""
        job = self._job
        previous, layout = progress_after(job.start, job.request, job.attempts), job.attempts[-1].draft.layout
        job.snapshot = replace(job.snapshot, layout=layout, previous=previous, now=self._engine.clock(), overflows=())
        job.parent = job.sent
        self._prepare()

    def _finish(self, delivered: Json | None = None) -> None:
        self.done = True
        if delivered is None:
            return self._engine.feedback(self._job, Delivery())
        # The client's copy will have been redacted too by the time that it is looked up.
        items = redact(self._dialect.reply(delivered).items, self._engine.settings.redact)
        self._splice = Splice(self._salt, self._items) if self._hid else None
        delivery = delivery_of(self._job, self._dialect.read_items(items), self._splice, self._kept)
        return self._engine.feedback(self._job, delivery)


def open_exchange(
    engine: Engine, dialect: Dialect, message: Message, bypass: bool = False, extras: Extras = NO_EXTRAS
) -> Exchange | Shadow:
    """Raises `MalformedRequestError`, `UnsupportedRequestError`, or `StoreError` if the layout cannot be read."""
    message = engine.screen(message)
    if engine.settings.mode is Mode.SHADOW and extras == NO_EXTRAS:
        return Shadow(engine, dialect, message)
    return Exchange(_not_in_shadow(engine), dialect, message, bypass, extras)


def count_request(engine: Engine, dialect: Dialect, message: Message, extras: Extras = NO_EXTRAS) -> Message:
    """A token-count request under the layout in force. Nothing is recorded."""
    message = engine.screen(message)
    if engine.settings.mode is Mode.SHADOW and extras == NO_EXTRAS:
        return message
    engine.settle()
    engine = _not_in_shadow(engine)
    job = engine.load(dialect, message, replay_only=True, exact=True, extras=extras)
    return engine.decide(job).message if job.parent.id or extras is not NO_EXTRAS else message


def _not_in_shadow(engine: Engine) -> Engine:
    """A request with the library's sources has no untouched form to forward, so it is sent as in mode off."""
    if engine.settings.mode is not Mode.SHADOW:
        return engine
    return dataclasses.replace(engine, settings=replace(engine.settings, mode=Mode.OFF), defer=False)
