"""The exception tree."""


class CtxplanError(Exception):
    """The base of every error that ctxplan raises on purpose."""


class SettingsError(CtxplanError):
    """A flag, variable or settings file holds a wrong key or value."""


class StoreError(CtxplanError):
    """The store cannot be opened, read or written."""


class NotFoundError(CtxplanError):
    """The store has no such call or ref."""


class MalformedRequestError(CtxplanError):
    """No provider would accept this request."""


class UnsupportedRequestError(CtxplanError):
    """The request may be valid, but ctxplan does not understand it, so it goes through untouched."""
