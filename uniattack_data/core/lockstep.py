"""Running several plain functions in turns, so that what they each ask for is done for all at once.

Each has a thread, but only one thread runs at a time, and turns change only inside `together`. So the
functions need no locks, and run in the same order every time.
"""

import threading
from collections import deque
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from contextvars import ContextVar, copy_context
from functools import partial
from typing import Any

from uniattack_data.core.progress import heartbeat, heartbeat_listeners

Server = Callable[[list[Any]], Sequence[Any]]

_current: ContextVar[_Member | None] = ContextVar("member", default=None)


class _Cancelled(BaseException):
    pass


class _Member:
    def __init__(self, work: Callable[[], Any]) -> None:
        self.server: Server | None = None  # what it waits for; None once it has ended
        self.urgent = False
        self.message: Any = None  # its request, then the reply, and at last its result
        self.cancelled = False
        self._error: BaseException | None = None
        self._turn, self._paused = threading.Semaphore(0), threading.Semaphore(0)
        self._thread = threading.Thread(target=copy_context().run, args=(self._run, work), daemon=True)
        self._thread.start()

    def resume(self, reply: Any = None, error: BaseException | None = None) -> None:
        self.message = reply
        self._error = error
        self._turn.release()
        self._paused.acquire()
        if self.server is None and self._error:
            raise self._error

    def ask(self, server: Server, request: Any, urgent: bool) -> Any:
        self.stop_if_cancelled()
        self.server = server
        self.message = request
        self.urgent = urgent
        self._paused.release()
        self._turn.acquire()
        self.stop_if_cancelled()
        if error := self._error:
            self._error = None
            raise error
        return self.message

    def cancel(self) -> None:
        """Let it clean up, and wait for that."""
        self.cancelled = True
        self._turn.release()
        self._thread.join()

    def stop_if_cancelled(self) -> None:
        if self.cancelled:
            raise _Cancelled

    def _run(self, work: Callable[[], Any]) -> None:
        _current.set(self)
        self._turn.acquire()
        try:
            self.stop_if_cancelled()
            self.message = work()
        except BaseException as error:
            self._error = error
        self.server = None
        self._paused.release()


def together[Item, Result](
    server: Callable[[list[Item]], Sequence[Result]], request: Item, urgent: bool = False
) -> Result:
    """Have `server` answer this request, in one call with those of the other functions that wait for it.

    The server with the most requests goes first, after any that is `urgent`.
    """
    member = _current.get()
    return server([request])[0] if member is None else member.ask(server, request, urgent)


@contextmanager
def alone() -> Iterator[None]:
    """Keep the turn for a block that depends on process-wide state."""
    token = _current.set(None)
    try:
        yield
    finally:
        _current.reset(token)


def in_lockstep[Item, Result](
    task: Callable[[Item], Result], items: Sequence[Item], width: int
) -> list[Result]:
    """`task` of each item, with up to `width` under way. An exception in one stops all, and is raised."""
    if min(width, len(items)) <= 1:
        return list(map(task, items))
    waiting = deque(items)
    started: list[_Member] = []
    heartbeat_listeners.append(_stop_if_cancelled)
    try:
        while (active := [member for member in started if member.server]) or waiting:
            if waiting and len(active) < width:
                started.append(_Member(partial(task, waiting.popleft())))
                started[-1].resume()
            else:
                _serve(active)
    finally:
        for member in started:
            member.cancel()
        heartbeat_listeners.remove(_stop_if_cancelled)
    return [member.message for member in started]


def _serve(active: list[_Member]) -> None:
    queues: dict[Any, list[_Member]] = {}
    for member in active:
        queues.setdefault(member.server, []).append(member)
    server, queue = max(queues.items(), key=lambda pair: (pair[1][0].urgent, len(pair[1])))
    heartbeat()  # frames end further apart when they share the time
    try:
        replies = server([member.message for member in queue])
        failure = None
    except Exception as error:
        replies = [None] * len(queue)
        failure = error
    for member, reply in zip(queue, replies, strict=True):
        member.resume(reply, failure)


def _stop_if_cancelled() -> None:
    if member := _current.get():
        member.stop_if_cancelled()
