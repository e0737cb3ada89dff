"""The errors that the proxy itself answers with."""

from aiohttp import web

from ctxplan.dialects.base import Dialect


class RefusalError(Exception):
    """The request goes no further."""

    def __init__(self, status: int, message: str) -> None:
        super().__init__(message)
        self.status = status


def error_response(dialect: Dialect, status: int, message: str) -> web.Response:
    headers = {"retry-after": "1"} if status == 503 else None
    return web.json_response(dialect.error(status, message), status=status, headers=headers)
