"""Kills a parked robot's uploader and cuts its link, while it answers orders from SeaweedFS on loopback.

PYTHONPATH=test .venv/bin/python benchmarks/order_faults.py        (needs `weed` on the PATH)
"""

import contextlib
import json
import multiprocessing
import os
import random
import signal
import tempfile
import time
from collections import Counter
from pathlib import Path

import upload_cost

from smart_recorder.desk.catalog.catalog import Catalog
from smart_recorder.desk.download import download_bag
from smart_recorder.store import orders
from smart_recorder.uploader import uploader as uploading

from support import SECOND, independent, parked, s3, samples, spec_store, wait_for
from support.bench import span, ticks, write_config

ORDERS, FAULTS = 50, 200
CAMPAIGN = "triggers: [{type: hard_brake, max_per_day: 1}]"


def robot(root: Path, config: Path) -> None:
    os.setpgid(0, 0)  # so that a kill can take the process that cuts, too
    uploading._REQUEST_PERIOD = uploading._LOOK_PERIOD = 0.2  # or the run would be mostly waiting
    upload_cost.uploader(root, config)


def order_of(number: int) -> tuple[orders.Order, str]:
    """Returns an order and its right outcome. Most are spans that the robot has."""
    if number % 10 == 4:
        return orders.Campaign(f"c{number}", CAMPAIGN, time.time_ns() + 3600 * SECOND), "done"
    moment = samples.START + (number + 1) * SECOND * 7 // 10
    if number % 10 == 9:
        return orders.SpanRequest(*[moment + 1000 * SECOND] * 3), "not_recorded"
    return orders.SpanRequest(moment, moment - SECOND // 5, moment + SECOND // 5), "done"


def main(folder: Path, port: int, relay: s3.Relay) -> None:
    chance, counts, root = random.Random(0), Counter[str](), parked.record(folder)
    config = write_config(folder, json.dumps({**parked.CONFIG, "upload": {"to": upload_cost.STORE}}))
    forks = multiprocessing.get_context("forkserver")  # so that the kills do not all hit Python's imports
    forks.set_forkserver_preload([*upload_cost.PRELOADED, "upload_cost", "support.parked", download_bag.__module__])

    def start() -> multiprocessing.Process:
        process = forks.Process(target=robot, args=(root, config), daemon=True)
        process.start()
        return process

    def kill(process: multiprocessing.Process, *, with_cutter: bool) -> None:
        with contextlib.suppress(ProcessLookupError):
            (os.killpg if with_cutter else os.kill)(process.pid, signal.SIGKILL)
        process.kill()
        process.join()

    os.environ.update(s3.environment(relay.port), XDG_CACHE_HOME=str(folder / "cache"))
    process, started = start(), time.monotonic()
    os.environ.update(s3.environment(port))  # the desk's link stays whole
    desk = Catalog(upload_cost.STORE)
    wait_for(lambda: desk.store.objects("v1/robots"), "the first heartbeat", timeout=100)
    desk.refresh()
    (vehicle,) = desk.vehicles()
    expected = {}

    def open_orders() -> int:
        desk.refresh(trust=1000)
        unsent = [entry for entry in desk.events() if entry.state != "stored"]
        return len([status for status in desk.placed_orders() if not status.answers]) + len(unsent)

    try:
        for fault in range(FAULTS):
            if fault % (FAULTS // ORDERS) == 0:
                order, outcome = order_of(len(expected))
                addressee = orders.FLEET if isinstance(order, orders.Campaign) else vehicle.robot
                expected[desk.place(addressee, order).placed.id] = order, outcome
            goal = relay.sent + chance.randrange(15_000)  # so that a busy machine gets as far between two faults
            wait_for(lambda goal=goal: relay.sent > goal, "traffic", timeout=100)
            time.sleep(chance.uniform(0, 0.05))
            counts["faults while an order or its clip was open"] += bool(open_orders())
            kind = chance.choice(("cuts", "cuts", "kills of the uploader", "kills of the uploader and its cutter"))
            counts[kind] += 1
            if kind == "cuts":
                relay.cut()
            else:
                assert process.is_alive()
                kill(process, with_cutter=kind.endswith("cutter"))
                process = start()
        counts["open at the last fault"] = open_orders()
        wait_for(lambda: not open_orders(), "the last answers", timeout=200)
    finally:
        kill(process, with_cutter=True)

    answers = spec_store.records(s3.copy_to(folder / "store", s3.direct(port, upload_cost.STORE)), "answer")
    assert sorted((a["order"], a["outcome"]) for a in answers) == sorted((k, v[1]) for k, v in expected.items())
    made = [event for answer in answers for event in answer["events"]]
    assert sorted(made) == sorted(event["id"] for event in independent.events(root) if event["trigger"] == "request")
    for answer in (answer for answer in answers if answer["events"]):
        order, bag = expected[answer["order"]][0], folder / answer["order"]
        download_bag(desk, desk.event(*answer["events"]), bag)
        wanted = span((order.begin - samples.START) / SECOND, (order.end - samples.START) / SECOND)
        assert set(wanted) <= set(ticks(bag, "/large"))
    print(json.dumps(counts, indent=1))
    print(f"{len(answers)} orders were answered once, with {len(made)} clips, in {time.monotonic() - started:.0f} s.")


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as name, s3.seaweedfs(Path(name, "server")) as server, s3.Relay(server) as link:
        main(Path(name), server, link)
