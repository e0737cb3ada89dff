"""The restore tool's definition. A change to it costs every running conversation its cache and bound thinking."""

from ctxplan.core.blocks import Block, Json, Role, digest
from ctxplan.core.request import RESTORE_TOOL
from ctxplan.core.tokens import estimate

DESCRIPTION = (
    "Fetch text that ctxplan removed from this conversation, by its ref (ctx_...). "
    "Narrow it with lines (like 10-80) or query (text to find). A query alone searches all that was removed."
)
PARAMETERS: Json = {
    "type": "object",
    "properties": {
        "ref": {"type": "string"},
        "lines": {"type": "string"},
        "query": {"type": "string"},
        "page": {"type": "integer"},
    },
}
BLOCK = Block(
    digest(RESTORE_TOOL, DESCRIPTION),
    Role.TOOL,
    DESCRIPTION,
    estimate(DESCRIPTION + str(PARAMETERS)),
    PARAMETERS,
    name=RESTORE_TOOL,
    ours=True,
)
