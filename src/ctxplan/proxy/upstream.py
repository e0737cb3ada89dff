"""Where a request goes, and which headers go with it."""

from collections.abc import Mapping
from urllib.parse import parse_qs

import aiohttp
from multidict import CIMultiDict, CIMultiDictProxy
from yarl import URL

from ctxplan.dialects import anthropic, chat, find, gemini

_HOP_BY_HOP = frozenset(
    {
        "connection",
        "keep-alive",
        "proxy-authenticate",
        "proxy-authorization",
        "te",
        "trailer",
        "transfer-encoding",
        "upgrade",
    }
)
_GEMINI_ROOTS = ("/v1beta/", "/v1alpha/", "/upload/")
_NOT_SENT = _HOP_BY_HOP | {"host", "content-length", "accept-encoding", "expect"}
_NOT_RETURNED = _HOP_BY_HOP | {"content-length", "content-encoding"}  # the session has decompressed the body


def open_session() -> aiohttp.ClientSession:
    """A model may think for as long as it likes, so only the client's own patience limits a call."""
    return aiohttp.ClientSession(
        connector=aiohttp.TCPConnector(limit=0),
        timeout=aiohttp.ClientTimeout(total=None, sock_connect=30),
        cookie_jar=aiohttp.DummyCookieJar(),
        skip_auto_headers=("user-agent", "content-type", "accept"),
        max_field_size=65_536,
    )


def base_url(upstream: str | None, path: str, headers: Mapping[str, str]) -> str:
    """A path that no dialect knows goes to the provider whose key it carries."""
    if upstream:
        return upstream
    if found := find(path):
        return found[0].PUBLIC_API
    route, _, query = path.partition("?")
    if "x-goog-api-key" in headers or "key" in parse_qs(query) or route.startswith(_GEMINI_ROOTS):
        return gemini.PUBLIC_API
    return anthropic.PUBLIC_API if "anthropic-version" in headers or "x-api-key" in headers else chat.PUBLIC_API


def target(base: str, path: str) -> URL:
    """Only the path and the query come from the request. A version that the base already ends in is not repeated."""
    root, (route, _, query) = URL(base), path.partition("?")
    prefix = root.raw_path.rstrip("/")
    version = route.split("/")[1]
    if version.startswith("v1") and prefix.endswith(f"/{version}"):
        route = route.removeprefix(f"/{version}")
    return URL.build(
        scheme=root.scheme, authority=root.raw_authority, path=prefix + route, query_string=query, encoded=True
    )


def request_headers(headers: CIMultiDictProxy[str]) -> dict[str, str]:
    names = dict.fromkeys(name.lower() for name in headers)
    return {name: _text(", ".join(headers.getall(name))) for name in names if name not in _NOT_SENT}


def sendable(headers: Mapping[str, str]) -> dict[str, str]:
    return {name: value for name, value in headers.items() if not name.startswith("x-ctxplan-")}


def response_headers(headers: CIMultiDictProxy[str]) -> CIMultiDict[str]:
    return CIMultiDict((name, _text(value)) for name, value in headers.items() if name.lower() not in _NOT_RETURNED)


def _text(value: str) -> str:
    """aiohttp reads bytes that are not UTF-8 as surrogates, which neither it nor the store can write."""
    return value.encode(errors="surrogateescape").decode(errors="replace")
