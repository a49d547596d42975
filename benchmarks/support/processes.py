"""Run a function in a fresh process, and count the processor time of many."""

import threading
from collections.abc import Callable
from concurrent.futures import ProcessPoolExecutor
from contextlib import suppress
from multiprocessing import get_context
from typing import Self, TypeVar

import psutil

T = TypeVar("T")


def alone(work: Callable[..., T], *arguments: object) -> T:
    """Call `work` in a new process, with its own peak memory and none of qatune's settings."""
    with ProcessPoolExecutor(1, get_context("spawn")) as pool:
        return pool.submit(work, *arguments).result()


class ProcessorTime:
    """That of this process and all below it, Ray's too. In a `with` block it looks every second,
    since a process that has ended can no longer be asked, and gives `on_count` each total.
    """

    def __init__(self, on_count: Callable[[float], object] = lambda _: None) -> None:
        self._on_count, self._done = on_count, threading.Event()
        self._by_process: dict[psutil.Process, float] = {}
        self._thread = threading.Thread(target=self._keep_counting)

    def __enter__(self) -> Self:
        self._thread.start()
        return self

    def __exit__(self, *_: object) -> None:
        self._done.set()
        self._thread.join()

    def seconds(self) -> float:
        for process in (psutil.Process(), *psutil.Process().children(recursive=True)):
            with suppress(psutil.Error):
                self._by_process[process] = sum(process.cpu_times()[:2])
        return sum(self._by_process.copy().values())

    def _keep_counting(self) -> None:
        while not self._done.wait(1):
            self._on_count(self.seconds())
