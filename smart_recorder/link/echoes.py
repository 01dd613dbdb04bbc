"""Recognises messages that an unpacker has republished under their own name, since DDS does not say who sent one."""

import time
from collections import Counter, deque

from smart_recorder.core.model import Message

_MEMORY = 10.0
_SAMPLE = 4096


class Echoes:
    def __init__(self) -> None:
        self._sent: deque[tuple[float, int]] = deque()
        self._originals: Counter[int] = Counter()
        self._echoed: Counter[int] = Counter()

    def drop(self, messages: list[Message], unpackers: int) -> list[Message]:
        """Each message that was sent comes back once from each unpacker. Equal ones are interchangeable."""
        now = time.monotonic()
        while self._sent and now - self._sent[0][0] > _MEMORY:
            _, key = self._sent.popleft()
            self._originals[key] -= 1
            self._echoed[key] = max(0, self._echoed[key] - unpackers)
            if not self._originals[key]:
                del self._originals[key], self._echoed[key]
        fresh = []
        for message in messages:
            key = hash((message.channel.topic, len(message.data), message.data[:_SAMPLE]))
            if self._echoed[key] < unpackers * self._originals[key]:
                self._echoed[key] += 1
            else:
                self._sent.append((now, key))
                self._originals[key] += 1
                fresh.append(message)
        return fresh
