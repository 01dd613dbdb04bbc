"""How long `serve` takes to answer with a whole page, for the store of catalog_cost.py."""

import argparse
import os
import tempfile
from functools import partial
from pathlib import Path

from catalog_cost import WHERES, report, write_store

from smart_recorder.desk.catalog.catalog import Catalog
from smart_recorder.desk.web.app import create_app
from smart_recorder.desk.web.clip_cache import ClipCache
from smart_recorder.desk.web.refresher import Refresher


def measure(folder: Path) -> None:
    catalog = Catalog(folder / "store")
    refresher = Refresher(catalog)
    refresher.refresh()
    client = create_app(catalog, refresher, ClipCache(folder)).test_client()
    client.get("/refreshes", query_string={"token": client.application.config["TOKEN"]})
    years = iter(range(2100, 2250))  # a filter of its own each time, so that no answer is remembered

    def get(path: str, **query: object) -> None:
        assert client.get(path, query_string={"until": f"{next(years)}-01-01", **query}).status_code == 200

    print(f"{catalog.count()} events\n| What | Wall, s | CPU, s |\n|---|---|---|")
    report("the first page", partial(get, "/"))
    report("the last page", partial(get, "/", page=10**6))
    report("a vehicle's last week", partial(get, "/", vehicle="rover7", since="7d"))
    for where in WHERES:
        report(f"where `{where}`", partial(get, "/", where=where))
    report("a vehicle's page", partial(get, "/vehicle", name="rover7"))
    report("an event", partial(get, f"/events/{catalog.events(limit=1)[0].ref}"))


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--keep", type=Path, help="a folder in which the store and the catalog stay for the next time")
    with tempfile.TemporaryDirectory() as scratch:
        folder = (parser.parse_args().keep or Path(scratch)).absolute()
        os.environ["XDG_CACHE_HOME"] = str(folder / "cache")
        if not (folder / "store").exists():
            (folder / "store").mkdir(parents=True)
            write_store(folder / "store", 100, 100_000)
        measure(folder)
