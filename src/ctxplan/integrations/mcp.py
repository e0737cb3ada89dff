"""The restore tool as an MCP server. The proxy adds no tool of its own to a client that has this one."""

from typing import Annotated

from mcp.server.mcpserver import MCPServer
from mcp.types import CallToolResult, ContentBlock, ImageContent, TextContent, ToolAnnotations
from pydantic import Field

from ctxplan.core.blocks import Json
from ctxplan.core.request import RESTORE_TOOL
from ctxplan.core.settings import Settings
from ctxplan.execute.restore import RestoreError, Wanted, restore
from ctxplan.store import Store

# MCP does not say which conversation is asking, so there is no search without a ref.
DESCRIPTION = "Fetch text that ctxplan removed from this conversation, by its ref. Narrow it with lines or query."
_ALWAYS_LOADED = {"anthropic/alwaysLoad": True}  # Claude Code would otherwise hide it behind its tool search


def make_server(store: Store, settings: Settings) -> MCPServer:
    server = MCPServer("ctxplan", log_level="WARNING")
    harmless = ToolAnnotations(read_only_hint=True, idempotent_hint=True, open_world_hint=False)

    @server.tool(RESTORE_TOOL, description=DESCRIPTION, annotations=harmless, meta=_ALWAYS_LOADED)
    def fetch(
        ref: Annotated[str, Field(min_length=1, description="ctx_...")],
        lines: Annotated[str | int, Field(description="Like 10-80")] = "",
        query: Annotated[str, Field(description="Text to find")] = "",
        page: int = 1,
    ) -> CallToolResult:
        try:
            found = restore(Wanted(ref, lines, query, page), store, (), settings.restore.page_chars)
        except RestoreError as error:
            return CallToolResult(content=[TextContent(text=str(error))], is_error=True)
        return CallToolResult(content=[TextContent(text=str(found)), *map(_attachment, found.attachments)])

    return server


def _attachment(part: Json) -> ContentBlock:
    """A part of a tool result, as any of the protocols spells it."""
    holder = part.get("source") or part.get("inlineData") or part.get("inline_data") or {}
    kind, data = holder.get("media_type") or holder.get("mimeType") or holder.get("mime_type"), holder.get("data")
    url = part.get("image_url") or holder.get("url") or ""
    url = url.get("url", "") if isinstance(url, dict) else url
    if url.startswith("data:"):
        kind, _, data = url.removeprefix("data:").partition(";base64,")
    if data and str(kind).startswith("image/"):
        return ImageContent(data=data, mime_type=str(kind))
    return TextContent(text=f"[An attachment that MCP cannot carry: {kind or url or part.get('type', 'a file')}]")
