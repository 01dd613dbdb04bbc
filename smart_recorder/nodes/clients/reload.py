"""Asks every node to reload its config."""

from collections.abc import Sequence
from typing import Any, NamedTuple

from smart_recorder.core.computers import computer_of
from smart_recorder.core.errors import InputError
from smart_recorder.core.topics import RELOAD_SERVICE
from smart_recorder.nodes.clients.service import Reply, ServiceClient, service_client
from smart_recorder.nodes.services.reload import WORK_TIME
from smart_recorder.srv import Reload


class Outcome(NamedTuple):
    changed: list[str]
    needs_restart: list[str]
    unconfirmed: list[str]  # a sentence for each node that may still run the old config


def request_reload(timeout: float, ros_arguments: Sequence[str]) -> list[Reply]:
    """Each recorder reads its own file, so one that refuses holds up no other. A reply's answer is an Outcome."""
    with service_client("reload", timeout, ros_arguments) as client:
        tags, silent = client.recorders(Reload, f"{RELOAD_SERVICE}/recorder")
        replies = []
        for tag in tags:
            try:
                replies.append(Reply(computer_of(tag), True, "", _reload(client, tag)))
            except InputError as error:
                replies.append(client.failure(tag, str(error)))
    return replies + silent


def _reload(client: ServiceClient, tag: str) -> Outcome:
    """Asks every node of one recorder before it changes any. Raises InputError if one refuses."""

    def call(node: str, *, check_only: bool) -> Any:
        return client.call(Reload, f"{RELOAD_SERVICE}/{node}", tag, work_time=WORK_TIME, check_only=check_only)

    def accepted(answer: Any, prefix: str = "") -> Any:
        if not answer.success:
            raise InputError(f"{prefix}{answer.message}; the old config stays")
        return answer

    unconfirmed: dict[str, str] = {}
    for peer in accepted(call("recorder", check_only=True)).peers:
        try:
            answer = call(peer, check_only=True)
        except InputError:
            unconfirmed[peer] = "it did not answer"
        else:
            accepted(answer, f"{peer}: ")
    answers = [call("recorder", check_only=False)]
    if not answers[0].success:
        raise InputError(answers[0].message)
    for peer in (peer for peer in answers[0].peers if peer not in unconfirmed):  # the restorer comes first
        try:
            answers.append(call(peer, check_only=False))
        except InputError:
            unconfirmed[peer] = "it did not answer"
        else:
            if not answers[-1].success:
                unconfirmed[peer] = answers[-1].message
    return Outcome(
        list(dict.fromkeys(key for answer in answers for key in answer.changed)),
        list(dict.fromkeys(key for answer in answers for key in answer.needs_restart)),
        [f"the node {peer} may still run the old config: {cause}" for peer, cause in unconfirmed.items()],
    )
