import pytest

from ctxplan.testing import Clock, Emulator, Usage
from emulator.wire import BASH, LONG, assistant, chat, claude, gemini, responses, result, text, use, user

AUTO = {"type": "ephemeral"}
BREAK = {"prompt_cache_breakpoint": {"mode": "explicit"}}


def usage(send, *arguments, **fields):
    record, _ = send(*arguments, **fields)
    assert record.status == 200, record.error
    return record.usage


@pytest.mark.parametrize(("ttl", "seconds"), [("5m", 300), ("1h", 3600)])
def test_an_entry_lasts_from_its_latest_read(ttl, seconds):
    emulator = Emulator(clock=(clock := Clock()))
    hits = []
    for pause in (0, seconds - 1, seconds - 1, seconds):
        clock.advance(pause)
        hits.append(usage(claude, emulator, [user(text(LONG, ttl))]).cache_read > 0)
    assert hits == [False, True, True, False]


@pytest.mark.parametrize(("added", "hit"), [(19, True), (20, False)])
def test_a_marker_looks_back_twenty_positions(added, hit):
    emulator = Emulator()
    first = usage(claude, emulator, [user(LONG)], cache_control=AUTO)
    second = usage(claude, emulator, [user(LONG, *["more"] * added)], cache_control=AUTO)
    assert second.cache_read == (first.prompt if hit else 0)


def test_runs_of_calls_and_results_are_one_position_each():
    emulator, ids = Emulator(), [f"t{n}" for n in range(30)]
    first = usage(claude, emulator, [user(LONG)], cache_control=AUTO)
    history = [user(LONG), assistant(*map(use, ids)), user(*map(result, ids))]
    assert usage(claude, emulator, history, cache_control=AUTO).cache_read == first.prompt


def test_entries_are_written_only_at_markers_and_never_behind_the_hit():
    emulator = Emulator()
    usage(claude, emulator, [user(LONG, text("a", "5m"))])
    assert usage(claude, emulator, [user(text(LONG, "5m"), text("a", "5m"))]).cache_write == 0
    assert usage(claude, emulator, [user(text(LONG, "5m"), text("b", "5m"))]).cache_read == 0


def test_a_short_prefix_is_not_cached():
    assert usage(claude, Emulator(), [user(text("Hello", "5m"))]).cache_write == 0


def test_writes_are_billed_by_lifetime():
    emulator = Emulator()
    record, reply = claude(emulator, [user(text(LONG, "1h"), text("then this", "5m"), "and this")])
    hour, minutes, plain = (block.tokens for block in record.prompt.blocks)
    written = reply["usage"]["cache_creation"]
    assert written == {"ephemeral_1h_input_tokens": hour, "ephemeral_5m_input_tokens": minutes}
    assert reply["usage"]["input_tokens"] == plain
    assert emulator.bill == pytest.approx((2 * hour + 1.25 * minutes + plain + 5 * record.usage.output) * 4e-6)


@pytest.mark.parametrize(
    ("change", "blocks_kept"),
    [
        ({"tool_choice": {"type": "auto"}}, 3),
        ({"tool_choice": {"type": "none"}}, 2),
        ({"thinking": {"type": "adaptive"}}, 2),
        ({"output_config": {"effort": "low"}}, 2),
        ({"speed": "fast"}, 1),
        ({"tools": [BASH]}, 0),
        ({"model": "claude-opus-5-5"}, 0),
    ],
)
def test_settings_invalidate_their_own_level(change, blocks_kept):
    emulator = Emulator()
    fields = {"tools": [{**BASH, "description": LONG, "cache_control": AUTO}], "system": [text("Be brief", "5m")]}
    first, _ = claude(emulator, [user(text("Go", "5m"))], **fields)
    second = usage(claude, emulator, [user(text("Go", "5m"))], **fields | change)
    assert second.cache_read == sum(block.tokens for block in first.prompt.blocks[:blocks_kept])


def test_markers_and_spelling_do_not_change_a_prompt_but_key_order_in_a_call_does():
    def prompt(call, outcome):
        return claude(Emulator(), [user("Go"), assistant(call), user(outcome)])[0].prompt

    plain = prompt(use("t", a=1, b=2), result("t", "out"))
    assert plain == prompt(use("t", a=1, b=2), result("t", [text("out", "5m")], is_error=False))
    assert plain != prompt(use("t", b=2, a=1), result("t", "out"))
    assert plain != prompt(use("t", a=1, b=2), result("t", "out", is_error=True))


@pytest.mark.parametrize(("model", "interval"), [("gpt-4o", 128), ("gpt-5.5", 2048), ("my-llama", 1)])
def test_a_prefix_cache_matches_inside_a_block(model, interval):
    emulator = Emulator()
    shared = usage(chat, Emulator(), [user(LONG + "at")], model=model).prompt - 3
    usage(chat, emulator, [user(LONG + "at1"), user(LONG)], model=model)
    second = usage(chat, emulator, [user(LONG + "at2"), user(LONG)], model=model)
    assert (second.cache_read, second.cache_write) == (shared - shared % interval, 0)


def test_an_automatic_cache_expires_and_follows_its_key():
    emulator = Emulator(clock=(clock := Clock()))
    usage(chat, emulator, [user(LONG)], model="gpt-4o")
    assert usage(chat, emulator, [user(LONG)], model="gpt-4o", prompt_cache_key="other").cache_read == 0
    clock.advance(300)
    assert usage(chat, emulator, [user(LONG)], model="gpt-4o").cache_read == 0


@pytest.mark.parametrize(("rounds", "marked", "hit"), [(20, False, True), (21, False, False), (21, True, True)])
def test_openai_looks_back_twenty_endings_or_to_a_marker(rounds, marked, hit):
    emulator = Emulator()
    first = usage(chat, emulator, [user(LONG)])
    opening = user({**text(LONG), **BREAK}) if marked else user(LONG)
    second = usage(chat, emulator, [opening, *[assistant("Yes"), user("More")] * rounds])
    assert second.cache_read == (first.prompt if hit else 0)
    assert second.cache_read + second.cache_write == second.prompt


def test_explicit_mode_writes_only_at_markers_even_inside_a_result():
    emulator, options = Emulator(), {"mode": "explicit", "ttl": "12h"}

    def send(note, **marker):
        output = [{"type": "input_text", "text": LONG, **marker}, {"type": "input_text", "text": note}]
        call = {"type": "function_call", "call_id": "c", "name": "bash", "arguments": "{}"}
        items = [call, {"type": "function_call_output", "call_id": "c", "output": output}]
        return usage(responses, emulator, items, prompt_cache_options=options)

    assert send("noon").cache_write == 0
    first = send("noon", **BREAK)
    assert 0 < first.cache_write == first.cache_write_long < first.prompt
    assert send("dusk", **BREAK).cache_read == first.cache_write


@pytest.mark.parametrize(("model", "repaid"), [("gemini-3.8-flash", 0), ("gemini-4-neon", 2050)])
def test_gemini_caches_implicitly(model, repaid):
    emulator, parts = Emulator(), [{"text": LONG * 2}]
    first = usage(gemini, emulator, [{"parts": parts}], model)
    assert usage(gemini, emulator, [{"parts": [*parts, {"text": "More"}]}], model).cache_read == first.prompt - repaid


@pytest.mark.parametrize(
    ("model", "prompt", "dollars"),
    [
        ("gpt-6.3-astra", 272_000, 8 * (0.272 + 0.005)),
        ("gpt-6.3-astra", 300_000, 8 * (0.3 * 2 + 0.005 * 1.5)),
        ("claude-haiku-5-5", 200_000, 0.1 * 5 * (0.2 + 0.005)),
        ("anthropic/claude-sonnet-4.5", 100_000, 3 * (0.1 + 0.005)),
        ("my-llama", 100_000, 0),
    ],
)
def test_prices(model, prompt, dollars):
    assert Emulator().spec(model).cost(Usage(prompt, output=1000)) == pytest.approx(dollars)
