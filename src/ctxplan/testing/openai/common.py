"""What Chat Completions and Responses share: errors, cache options, tools and content parts."""

import re
from typing import ClassVar

from ..anthropic.read import lifetime
from ..codec import Json, canonical, without
from ..exchange import ApiError, Exchange, check_strict_schema, require
from ..layout import Part, opaque
from ..prompt import Kind

KINDS: dict[str, Kind] = {"system": "system", "developer": "system", "user": "user", "assistant": "assistant"}
MARKER = "prompt_cache_breakpoint"
_NAME = re.compile(r"[a-zA-Z0-9_-]{1,64}")


class OpenAI(Exchange):
    encodings = ("gzip", "zstd")
    lifetimes: ClassVar[tuple[str, ...]]
    part_types: ClassVar[tuple[str, ...]]  # those that can hold a cache breakpoint

    def read_cache_options(self, *settings: object) -> None:
        """Read the options, and make the whole cache depend on `settings`."""
        body, options = self.body, self.body.get("prompt_cache_options") or {}
        if options:
            self._require_breakpoints("prompt_cache_options")
        mode, ttl = options.get("mode") or "implicit", options.get("ttl") or "30m"
        require(mode in ("implicit", "explicit"), f"Invalid value for 'prompt_cache_options.mode': '{mode}'.")
        require(ttl in self.lifetimes, f"Invalid value for 'prompt_cache_options.ttl': '{ttl}'.")
        self.layout.implicit = mode == "implicit"
        if self.spec.vendor == "openai":
            self.layout.lifetime = ttl if self.spec.cache == "breakpoints" else body.get("prompt_cache_retention")
            self.layout.salt(body.get("prompt_cache_key"), body.get("parallel_tool_calls") is not False, settings)
        self.layout.salt(body.get("cache_salt"))

    def check_function(self, function: Json, where: str) -> None:
        require(_NAME.fullmatch(function["name"]), f"Invalid '{where}.name': must match '^{_NAME.pattern}$'.")
        if function.get("strict"):
            where = f"Invalid schema for function '{function['name']}'"
            check_strict_schema(function.get("parameters"), where, all_required=True)

    def forbid_marker(self, holder: Json, where: str) -> None:
        require(holder.get(MARKER) is None, self.unknown_field(f"{where}.{MARKER}"))

    def parts(self, content: str | list[Json] | None, where: str) -> list[tuple[Part, str | None]]:
        """Each part of some content, with its cache marker."""
        if isinstance(content, str):
            return [(Part(content), None)] if content else []
        return [(self._part(part), self._marker(part, f"{where}[{i}]")) for i, part in enumerate(content or ())]

    def _part(self, part: Json) -> Part:
        if part["type"] in ("text", "input_text", "output_text"):
            require(isinstance(part["text"], str), "Invalid type for 'text': expected a string.")
            return Part(part["text"])
        if part["type"] in ("image_url", "input_image"):
            source = part.get("image_url") or part["file_id"]
            return self.layout.image(source if isinstance(source, str) else source["url"])
        content = without(part, MARKER, "cache_control")
        return self.layout.file(canonical(content)) if part["type"] in ("file", "input_file") else opaque(content)

    def _marker(self, part: Json, where: str) -> str | None:
        if self.spec.cache == "markers":  # Claude, through a gateway
            return lifetime(part)
        if part["type"] not in self.part_types:
            self.forbid_marker(part, where)
        if part.get(MARKER) is None:
            return None
        self._require_breakpoints(MARKER)
        require(part[MARKER] == {"mode": "explicit"}, f"Invalid value for '{where}.{MARKER}'.")
        return self.layout.lifetime

    def _require_breakpoints(self, name: str) -> None:
        require(self.spec.vendor != "openai" or self.spec.cache != "prefix", f"{name} is not supported on this model.")

    def envelope(self, error: ApiError) -> Json:
        kind = "server_error" if error.status >= 500 else "invalid_request_error"
        kind, code = ("rate_limit_error", "rate_limit_exceeded") if error.status == 429 else (kind, None)
        return {"error": {"message": error.message, "type": kind, "param": None, "code": error.code or code}}

    def unknown_field(self, name: str) -> str:
        return f"Unknown parameter: '{name}'."
