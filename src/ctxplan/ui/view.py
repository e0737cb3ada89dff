"""What the reader has chosen on the live overview. It is kept in the address."""

from collections.abc import Mapping
from dataclasses import asdict, dataclass, replace
from typing import Any
from urllib.parse import urlencode

from ctxplan.core.errors import NotFoundError
from ctxplan.ui.pages import MOST_RUNS, ORDERS, Menus

PERIODS = {"24 hours": "24h", "7 days": "7d", "30 days": "30d", "All": ""}
GROUPINGS = ("model", "client", "workflow")


@dataclass(frozen=True)
class View:
    since: str = ""
    by: str = "model"
    order: str = "newest"
    skip: int = 0
    """The conversations before the first that is listed."""

    @classmethod
    def of(cls, query: Mapping[str, str]) -> "View":
        by, order, skip = query.get("by", cls.by), query.get("order", cls.order), query.get("skip", "0")
        if not (by in GROUPINGS and order in ORDERS and skip.isdecimal() and len(skip) < 19):
            raise NotFoundError("there is no such page")
        return cls(query.get("since", ""), by, order, int(skip))

    def menus(self, runs: int) -> Menus:
        turns = {"← Previous": max(0, self.skip - MOST_RUNS), "Next →": self.skip + MOST_RUNS}
        return Menus(
            [(label, self._link("", since=age, skip=0) * (age != self.since)) for label, age in PERIODS.items()],
            [(by.title(), self._link("#groups", by=by) * (by != self.by)) for by in GROUPINGS],
            [(each.title(), self._link("#runs", order=each, skip=0) * (each != self.order)) for each in ORDERS],
            [(label, self._link("#runs", skip=skip)) for label, skip in turns.items() if self.skip != skip < runs],
        )

    def _link(self, anchor: str, **changes: Any) -> str:
        chosen = asdict(replace(self, **changes)).items()
        return "./?" + urlencode({name: value for name, value in chosen if value != getattr(View, name)}) + anchor
