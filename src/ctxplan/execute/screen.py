"""What an operator demands of every request, in any mode: no secrets, and a cache of the tenant's own."""

import hmac

from ctxplan.core.errors import MalformedRequestError, UnsupportedRequestError
from ctxplan.core.request import Message
from ctxplan.core.settings import Settings
from ctxplan.dialects import find, gemini
from ctxplan.dialects.base import Route
from ctxplan.execute.redact import redact
from ctxplan.execute.wire import decode_body, with_body

_UPLOADS = ("multipart/", "application/octet-stream", "application/pdf", "image/", "audio/", "video/")


def screen(message: Message, settings: Settings, secret: bytes) -> Message:
    """The same object where there is nothing to change. Raises `MalformedRequestError` for what cannot be checked."""
    found = find(message.path)
    salted = settings.cache_salt and found is not None and found[0] is not gemini and found[1] is Route.CALL
    upload = not found and message.headers.get("content-type", "").startswith(_UPLOADS)
    if upload or not message.body or not (salted or settings.redact.secrets or settings.redact.patterns):
        return message
    try:
        body = decode_body(message)
        screened = redact(body, settings.redact)
    except (UnsupportedRequestError, RecursionError) as error:
        raise MalformedRequestError(f"The request cannot be redacted or salted, so it was not sent: {error}") from error
    if salted:  # a client's own salt still divides its tenant's cache, and can never reach another's
        theirs = f"cache salt {body.get('cache_salt', '')}".encode()
        screened = screened | {"cache_salt": hmac.new(secret, theirs, "sha256").hexdigest()}
    return message if screened == body else with_body(message, screened)
