"""Numbers as people read them."""

from datetime import datetime, timedelta


def size(count: float) -> str:
    unit, scale = next(((u, s) for u, s in (("GB", 1e9), ("MB", 1e6), ("kB", 1e3)) if count >= s), ("B", 1))
    return f"{count / scale:.{int(scale > 1)}f} {unit}"


def counted(count: int, noun: str) -> str:
    return f"{count} {noun}{'s' * (count != 1)}"


def moment(time: int) -> str:
    return f"{datetime(1970, 1, 1) + timedelta(microseconds=time // 1000):%Y-%m-%d %H:%M:%S} UTC"
