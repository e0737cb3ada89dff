"""The dashboard in real Chromium. With SCREENSHOTS set to a folder, each page that is checked is saved there."""

import os
import shutil
from contextlib import closing
from functools import partial
from http.server import SimpleHTTPRequestHandler, ThreadingHTTPServer
from itertools import product
from pathlib import Path
from threading import Thread

import pytest
from playwright.sync_api import expect, sync_playwright

from ctxplan.reports.text import dollars
from ctxplan.ui.server import serving
from support.busy import fill
from support.protocols import MESSAGES
from support.script import bash, log, refs

MARKUP = "</pre></title></svg><img src=x onerror=window.hit=1><script>window.hit=1</script>\"'{{7*7}}"
QUIET = ["--disable-background-networking", "--disable-component-update", "--disable-sync", "--disable-quic"]


@pytest.fixture(scope="module")
def browser():
    program = shutil.which("chromium") or shutil.which("chromium-browser") or shutil.which("google-chrome")
    if not program:
        (pytest.fail if os.environ.get("CI") else pytest.skip)("Chromium is not on PATH")
    with (
        sync_playwright() as playwright,
        closing(playwright.chromium.launch(executable_path=program, args=QUIET)) as it,
    ):
        yield it


@pytest.fixture
def url(rig):
    with serving(rig.store, 0) as address:
        yield address


@pytest.fixture
def page(browser, url):
    """Fails the test if a page logs an error, or asks for anything from elsewhere."""
    with closing(browser.new_context()) as context:
        page, problems = context.new_page(), []
        page.on("console", lambda message: message.type == "error" and problems.append(message.text))
        page.on("pageerror", lambda error: problems.append(error))
        page.on("request", lambda sent: sent.url.startswith((url, "file:")) or problems.append(sent.url))
        yield page
    assert not problems


def look_at(page, name):
    """In both colour schemes, the page fits both a phone and a desk."""
    backgrounds = set()
    for scheme, width in product(("light", "dark"), (375, 1280)):
        page.emulate_media(color_scheme=scheme)
        page.set_viewport_size({"width": width, "height": 800})
        assert page.evaluate("document.documentElement.scrollWidth") <= width
        backgrounds.add(page.evaluate("getComputedStyle(document.body).backgroundColor"))
        if folder := os.environ.get("SCREENSHOTS"):
            clip = {"x": 0, "y": 0, "width": width, "height": 2000}
            page.screenshot(path=Path(folder) / f"{name}-{scheme}-{width}.png", full_page=True, clip=clip)
    assert len(backgrounds) == 2


def test_each_page_of_a_run_with_300_calls(rig, page, url):
    agent = fill(rig)
    traces = agent.traces
    page.goto(url)
    expect(page.locator(".figures")).to_contain_text(dollars(rig.emulator.bill, cents_from=0.1))
    look_at(page, "overview")

    page.get_by_role("link", name="long").click()
    chart = page.get_by_role("group", name="Input tokens per call")
    expect(chart.locator("rect.hover")).to_have_count(300)
    expect(chart.locator(".mark .epoch")).to_have_count(sum(trace.epoch for trace in traces))
    expect(chart.locator(".mark .miss")).to_have_count(3)
    for look in ("result", "model", "user", "preview", "gone"):
        assert page.locator(f".map rect.{look}").count()
    look_at(page, "conversation")

    step = next(at for at, trace in enumerate(traces) if trace.epoch)
    chart.locator("rect.hover").nth(step).click()
    expect(page.locator("h1")).to_have_text(f"Call {agent.turns[step].call_id}")
    expect(page.locator("pre").first).to_contain_text("├─ Optimize")
    assert page.locator(".diff .removed").count() and page.locator(".diff .added").count()
    page.locator("summary").first.click()
    original = rig.store.artifact(traces[step].decisions[0].ref)
    assert page.locator("details pre").first.text_content() == original.text
    look_at(page, "call")


def test_an_empty_dashboard_fills_as_a_run_goes_on(rig, page, url):
    page.goto(url)
    expect(page.get_by_text("No calls yet")).to_be_visible()
    look_at(page, "empty")
    agent = rig.agent(MESSAGES, headers={"x-ctxplan-run": "live-run"})
    agent.ask()
    page.locator("td").get_by_role("link", name="live-run").click()
    expect(page.locator("rect.hover")).to_have_count(1)
    look_at(page, "one-call")
    agent.ask("Go on.")
    expect(page.locator("rect.hover")).to_have_count(2, timeout=30_000)


@pytest.mark.parametrize("where", ["server", "file"])
def test_markup_stays_text(rig, ctxplan, page, url, tmp_path, where):
    rig.script(bash(f"run {MARKUP}"), "Done.")
    labels = dict.fromkeys(("x-ctxplan-run", "x-ctxplan-workflow", "user-agent"), MARKUP)
    rig.agent(MESSAGES, model=f"claude-sonnet-4-6{MARKUP}", headers=labels).ask()
    ctxplan("report", "--html", tmp_path / "report.html", "--content")
    page.goto(url if where == "server" else (tmp_path / "report.html").as_uri())
    for name in (MARKUP[:15], "2", None):
        shown = page.locator("article:visible")
        expect(shown).to_contain_text(MARKUP[:15])
        assert page.locator("main img, main script").count() == 0 and page.evaluate("window.hit") is None
        if name:
            shown.locator("td").get_by_role("link", name=name).first.click()
    assert shown.locator("details pre").text_content() == log(MARKUP)
    expect(shown.locator(".diff .removed").first).to_contain_text(MARKUP)
    if where == "server":
        page.goto(url + "original?ref=" + refs(rig.emulator.calls[-1].prompt)[0])
        assert page.locator("img").count() == 0 and MARKUP in page.locator("body").text_content()


ATTEMPTS = """async (url) => {
    const tried = (attempt) => attempt.then((got) => `got ${got}`, () => "refused");
    const load = (tag) => new Promise((onload, onerror) =>
        document.body.append(Object.assign(document.createElement(tag), {src: url, onload, onerror})));
    const inside = (view) => view.document.body.innerText;
    const opened = open(url);
    await new Promise((done) => { const wait = () => opened.closed ? done() : setTimeout(wait, 20); wait(); });
    return Promise.all([
        tried(fetch(url).then((answer) => answer.text())),
        tried(fetch(url, {mode: "no-cors"})),
        tried(load("script")),
        tried(load("iframe").then((event) => inside(event.target.contentWindow))),
        tried((async () => opened.document.body.innerText.match(/handled batch/)[0])()),
    ]);
}"""
POST = """(action) =>
    document.body.appendChild(Object.assign(document.createElement("form"), {action, method: "post"})).submit()"""


def test_another_site_can_neither_read_nor_change_anything_even_with_the_address(rig, browser, url, tmp_path):
    rig.script(bash("run api"), "Done.")
    rig.agent(MESSAGES).ask()
    original, version = url + "original?ref=" + refs(rig.emulator.calls[-1].prompt)[0], rig.store.version()
    (tmp_path / "site").mkdir()
    site = ThreadingHTTPServer(("127.0.0.1", 0), partial(SimpleHTTPRequestHandler, directory=tmp_path / "site"))
    with site, closing(browser.new_context()) as context:
        Thread(target=site.serve_forever, args=[0.01], daemon=True).start()
        context.new_page().goto(url)
        for host in ("localhost", "127.0.0.1"):  # another site, and another port of the same one
            other = context.new_page()
            other.goto(f"http://{host}:{site.server_port}/")
            assert other.evaluate(ATTEMPTS, original) == ["refused"] * 5
            with other.expect_response(url) as posted:
                other.evaluate(POST, url)
            assert posted.value.status == 501
        site.shutdown()
    assert rig.store.version() == version
