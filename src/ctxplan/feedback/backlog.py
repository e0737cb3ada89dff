"""Records that are yet to be written: until the client has its reply, or until the store is back."""

import logging
import threading
from collections import deque
from collections.abc import Callable

from ctxplan.core.errors import StoreError

MOST = 500
MOST_TRIES = 100
log = logging.getLogger("ctxplan")

Work = Callable[[], object]


class Backlog:
    def __init__(self) -> None:
        self._waiting = deque[tuple[Work, int]]()
        self._turn = threading.Lock()

    def __len__(self) -> int:
        return len(self._waiting)

    def add(self, work: Work, tries: int = 0) -> None:
        if len(self._waiting) < MOST and tries < MOST_TRIES:
            self._waiting.append((work, tries))
        else:
            log.warning("a call was not recorded, because the store has been failing for too long")

    def attempt(self, work: Work, tries: int = 0) -> bool:
        """False if the store failed, in which case the work waits."""
        try:
            work()
        except StoreError as error:
            log.warning("%s", error)
            self.add(work, tries + 1)
            return False
        except Exception as error:  # the reply is paid for, and the client must get it
            log.warning("recording a call failed with %s", type(error).__name__)
        return True

    def settle(self, wait: bool) -> None:
        """Write what is waiting now, up to the first failure. Without `wait`, leave it to a thread that is at it."""
        if not self._turn.acquire(blocking=wait):
            return
        try:
            for _ in range(len(self._waiting)):
                if not self.attempt(*self._waiting.popleft()):
                    break
        finally:
            self._turn.release()
