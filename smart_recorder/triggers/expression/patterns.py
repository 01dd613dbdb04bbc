"""The regular expressions of `matches`. The `regex` package runs them, since `re` cannot time a search out."""

import re
import time
from collections.abc import Callable

from smart_recorder.core.errors import InputError

_MAX_PARTS = 5000
_TIMEOUT = 0.1
_CHARACTERS_A_STEP = 4
_STEPS_A_SECOND = 100_000  # so few that a quick search costs none
_PART = re.compile(r"\\.|\[\^?\]?(?:\\.|[^]\\])*\]|\{(\d+)(,\d*)?\}|\S", re.DOTALL)


class Pattern:
    def __init__(self, text: str) -> None:
        import regex  # late, since few configs need it

        text = text.replace("\b", r"\b")  # without an r before the quotes, \b is a backspace
        try:
            re.compile(text)  # the syntax is Python's, without what `regex` adds to it
            if _written_out(text) > _MAX_PARTS:
                raise InputError(f"the pattern has more than {_MAX_PARTS} parts once its repeats are written out")
            self._compiled = regex.compile(text, regex.VERSION0)
        except (re.error, regex.error, OverflowError, RecursionError) as error:
            hint = "; it is found anywhere in the text, so it needs no * at its start" if text.startswith("*") else ""
            raise InputError(f"the pattern is not a regular expression ({error}){hint}") from None

    def is_in(self, text: str, spend: Callable[[int], None] = lambda _: None) -> bool:
        """Searches the text, and tells `spend` of the work in steps, so that many slow searches add up."""
        spend(len(text) // _CHARACTERS_A_STEP)
        started = time.thread_time()
        try:
            found = self._compiled.search(text, timeout=_TIMEOUT, concurrent=False)
        except TimeoutError:
            raise InputError(f"the pattern takes over {_TIMEOUT} s on one text; give it fewer repeats") from None
        spend(int((time.thread_time() - started) * _STEPS_A_SECOND))
        return found is not None


def _written_out(pattern: str) -> int:
    """Counts the parts that `regex` would hold in memory, where it copies a part for each repeat that is required."""
    groups = [[0]]  # the sizes of the parts in each open group
    for part in _PART.finditer(pattern):
        if part[0] == "(":
            groups.append([1])
        elif part[0] == ")" and len(groups) > 1:
            size = sum(groups.pop())
            groups[-1].append(size)
        elif part[0] == "+":
            groups[-1][-1] *= 2
        elif part[1]:
            copies = int(part[1]) + 1 if part[2] else int(part[1])
            groups[-1][-1] *= max(copies, 1)
        else:
            groups[-1].append(1)
    return sum(map(sum, groups))
