"""The proxy: an HTTP server that puts the engine between any client and its provider."""

from ctxplan.proxy.server import serve_in_thread

__all__ = ["serve_in_thread"]
