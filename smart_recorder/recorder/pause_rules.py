"""What a recorder tells the link's sender and the vehicle's other recorders of its pauses."""

import json
from dataclasses import asdict, dataclass, replace

from smart_recorder.clips.pauses import REQUEST, Pause
from smart_recorder.config.schema import Privacy
from smart_recorder.core.errors import DamageError, InputError
from smart_recorder.core.options import Topic
from smart_recorder.core.typed_json import load_json
from smart_recorder.core.units import SECOND
from smart_recorder.recorder.pause_file import PauseState

_SPREAD = 10 * SECOND  # between the times at which one `pause` reaches two computers


@dataclass(frozen=True)
class PauseRules:
    """`recorder` is its tag, and `session` changes at each start. The rest are the keys of its `privacy`, if any."""

    state: PauseState
    recorder: str = ""
    session: str = ""
    topic: str = ""
    when: str = ""
    topics: tuple[str, ...] = ()

    @property
    def privacy(self) -> Privacy | None:
        return Privacy(Topic(self.topic), self.when, self.topics) if self.topic else None


def rules_text(state: PauseState, privacy: Privacy | None, recorder: str, session: str) -> str:
    return json.dumps(asdict(PauseRules(state, recorder, session, **(asdict(privacy) if privacy else {}))))


def read_rules(text: str) -> PauseRules:
    """Raises ValueError if they cannot be read."""
    try:
        rules = load_json(PauseRules, text.encode())
        _ = rules.privacy  # it checks the condition
    except (RecursionError, DamageError, InputError) as error:
        raise ValueError(str(error)) from error
    return rules


class PeerRequests:
    """Finds the requests that reached another computer of the vehicle, but maybe not this one."""

    def __init__(self) -> None:
        self._seen: set[Pause] = set()

    def take_new(self, peer: PauseState, own: PauseState) -> list[Pause]:
        """Leaves out what was resumed here, so that a computer that missed the `resume` does not undo it."""
        new = [pause for pause in peer.requested if pause.reason == REQUEST and pause not in self._seen]
        self._seen.update(new)
        missed = []
        for pause in new:
            ended = (p for p in own.past if p.reason == REQUEST and p.begin - _SPREAD <= pause.begin <= p.end)
            resumed = {topic for past in ended for topic in past.topics}
            if topics := tuple(topic for topic in pause.topics if topic not in resumed):
                missed.append(replace(pause, topics=topics))
        return missed
