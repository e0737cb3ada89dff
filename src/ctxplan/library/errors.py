"""The library's branch of the exception tree."""

from ctxplan.core.errors import CtxplanError


class CatalogError(CtxplanError):
    """A source is declared or used in a way that cannot work."""


class SourceError(CtxplanError):
    """A required source failed, so the request was not sent."""

    source: str = ""
    """Its id."""


class BudgetError(CtxplanError):
    """What may not be shortened or dropped does not fit, so the request was not sent."""
