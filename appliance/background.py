"""Calls that may hang for ever, such as those to a server or a failing disk."""

import threading
from collections.abc import Callable
from concurrent.futures import Future
from typing import TypeVar

_Result = TypeVar("_Result")


def in_background(name: str, call: Callable[[], _Result]) -> Future[_Result]:
    """On a daemon thread: a pool's threads are joined at exit, so one that hung would stop it."""
    future: Future[_Result] = Future()

    def run() -> None:
        try:
            future.set_result(call())
        except BaseException as error:
            future.set_exception(error)

    threading.Thread(target=run, name=name, daemon=True).start()
    return future
