"""Keeps the sender from sending its own messages again.

A receiver that is remapped to a message's original topic publishes it where the sender gets it back as an echo.
DDS does not say who published a message, so an echo is recognised by its content.
"""

import time
from collections import Counter, deque

from smart_recorder.core.model import Message

_ECHO_TIMEOUT = 10.0  # seconds for which a sent message may still come back
_HASHED_BYTES = 4096


class Echoes:
    def __init__(self) -> None:
        self._sent: deque[tuple[float, int]] = deque()
        self._originals: Counter[int] = Counter()
        self._echoed: Counter[int] = Counter()

    def drop(self, messages: list[Message], receivers: int) -> list[Message]:
        """Returns the messages that are not echoes. Each message that was sent comes back once from each receiver."""
        now = time.monotonic()
        while self._sent and now - self._sent[0][0] > _ECHO_TIMEOUT:
            _, key = self._sent.popleft()
            self._originals[key] -= 1
            self._echoed[key] = max(0, self._echoed[key] - receivers)
            if not self._originals[key]:
                del self._originals[key], self._echoed[key]
        fresh = []
        for message in messages:
            key = hash((message.channel.topic, len(message.data), message.data[:_HASHED_BYTES]))
            if self._echoed[key] < receivers * self._originals[key]:
                self._echoed[key] += 1
            else:
                self._sent.append((now, key))
                self._originals[key] += 1
                fresh.append(message)
        return fresh
