"""Work on files in threads: Pillow, OpenCV and NumPy run outside Python's lock."""

from collections import deque
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from typing import TypeVar

import cv2

Item = TypeVar("Item")
Result = TypeVar("Result")


def ahead(work: Callable[[Item], Result], items: Iterable[Item], *, most: int) -> Iterator[Result]:
    """`map`, in order, with at most `most` results made before they are asked for."""
    pending: deque[Future[Result]] = deque()
    pool = ThreadPoolExecutor(min(most, 8, cv2.getNumberOfCPUs()))
    try:
        for item in items:
            pending.append(pool.submit(work, item))
            if len(pending) > most:
                yield pending.popleft().result()
        while pending:
            yield pending.popleft().result()
    finally:
        pool.shutdown(cancel_futures=True)
