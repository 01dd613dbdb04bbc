"""What each trigger has spent of its `max_per_day`. It is kept apart from the runs, so that it outlives them.

The ledger has a clock of its own, which adds up steady time, so setting the wall clock changes nothing. Only dates can
tell how long the machine was off. They count for clips from before a reboot, and only if the clock has been set.
"""

import json
from dataclasses import asdict, dataclass, field, replace
from typing import NamedTuple

from smart_recorder.core import files
from smart_recorder.core.errors import DamageError, describe
from smart_recorder.core.model import Event, campaign_trigger
from smart_recorder.core.typed_json import load_json
from smart_recorder.core.units import SECOND
from smart_recorder.restorer.problems import Problems
from smart_recorder.spool.folders import OutputFolder
from smart_recorder.spool.index import Segment
from smart_recorder.triggers.budget import DAY, Budget, skip_reason

_EARLIEST_DATE = 1_262_304_000 * SECOND  # 2010 is before ROS 2, so the clock had not been set
_SAVE_PERIOD = 60 * SECOND


class Moment(NamedTuple):
    """Steady times can be compared only within one `boot`. Each run of a simulation counts as a boot."""

    boot: str
    steady: int
    date: int

    @classmethod
    def of(cls, segment: Segment, steady: int, offset: int) -> "Moment":
        if segment.clock == "sim":
            return cls(segment.run, steady, segment.path.stat().st_mtime_ns)
        return cls(str(segment.identity.get("boot") or segment.session), steady, steady - offset)


@dataclass(frozen=True)
class _Spent:
    trigger: str
    event: str
    at: int  # on the ledger's clock
    boot: str
    date: int | None = None


@dataclass
class _State:
    """The ledger's `clock` was last moved at this steady time of this boot."""

    clock: int = 0
    boot: str = ""
    steady: int = 0
    spent: list[_Spent] = field(default_factory=list)


class BudgetLedger:
    def __init__(self, output: OutputFolder, problems: Problems) -> None:
        self._path = output.state / "budgets.json"
        self._problems = problems
        self._state = self._read()
        self._saved = replace(self._state)

    def decide(self, event: Event, key: str, budget: Budget, moment: Moment) -> str | None:
        """Why the event gets no clip, if it gets none. After a crash, one `key` may ask again at no cost."""
        if budget.max_per_day is None:
            return skip_reason(event, budget, (), 0)
        self.advance(moment)
        state = self._state
        trigger = campaign_trigger(event.campaign, event.trigger)
        own = [spent for spent in state.spent if spent.trigger == trigger]
        if any(spent.event == key for spent in own):
            return None
        now = state.clock - (state.steady - moment.steady)
        if reason := skip_reason(event, budget, sorted(spent.at for spent in own), now):
            return reason
        state.spent = [*state.spent, self._dated(_Spent(trigger, key, now, moment.boot), moment)]
        return None

    def advance(self, moment: Moment) -> None:
        state = self._state
        if moment.boot != state.boot:
            state.boot, state.steady = moment.boot, moment.steady
        elif moment.steady > state.steady:
            state.clock, state.steady = state.clock + moment.steady - state.steady, moment.steady
        dated = (self._dated(spent, moment) for spent in state.spent if state.clock - spent.at < DAY)
        state.spent = [spent for spent in dated if spent.date is None or moment.date - spent.date < DAY]

    def save(self) -> None:
        """A file that cannot be written is reported, and holds up no event."""
        if self._is_worth_saving():
            try:
                files.replace_text(self._path, json.dumps(asdict(self._state)) + "\n")
                self._saved = replace(self._state)
            except OSError as error:
                self._problems.report(f"cannot write {self._path}, so a restart may renew budgets: {describe(error)}")

    def _is_worth_saving(self) -> bool:
        state, saved = self._state, self._saved
        if [spent.event for spent in state.spent] != [spent.event for spent in saved.spent]:
            return True
        shifts = [abs((new.date or 0) - (old.date or 0)) for new, old in zip(state.spent, saved.spent, strict=True)]
        has_moved = state.boot != saved.boot or max([state.clock - saved.clock, *shifts]) >= _SAVE_PERIOD
        return bool(state.spent) and (has_moved or not self._path.exists())

    def _dated(self, spent: _Spent, moment: Moment) -> _Spent:
        """Within its own boot, the date follows each setting of the clock, as the last is the most likely true."""
        state = self._state
        if spent.boot != moment.boot and spent.date is not None:
            return spent
        date = moment.date + (state.steady - moment.steady) - (state.clock - spent.at)
        return replace(spent, date=date if moment.date >= _EARLIEST_DATE else None)

    def _read(self) -> _State:
        try:
            return load_json(_State, self._path.read_bytes())
        except (FileNotFoundError, NotADirectoryError):
            pass
        except (OSError, ValueError, RecursionError, DamageError) as error:
            self._problems.set_aside(self._path, f"{describe(error)}; the budgets start afresh")
        return _State()
