"""A strict emulator of model providers, for tests that need no key and no network.

It judges the rest of ctxplan, so it imports none of it: the token counts, prices and cache rules here are its own.
"""

from .emulator import Emulator
from .models import ModelSpec
from .prompt import Block, Prompt
from .records import Record, Response, Usage
from .script import Clock, Failure, ToolCall, Turn

__all__ = [
    "Block",
    "Clock",
    "Emulator",
    "Failure",
    "ModelSpec",
    "Prompt",
    "Record",
    "Response",
    "ToolCall",
    "Turn",
    "Usage",
]
