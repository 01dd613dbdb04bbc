"""The notes on an event's page."""

from functools import partial

from flask import Flask, abort, redirect, request, url_for
from flask.typing import ResponseReturnValue

from smart_recorder.core.errors import InputError
from smart_recorder.desk.catalog.catalog import Catalog
from smart_recorder.desk.notes import add_note, changes, notes_of
from smart_recorder.desk.web.overview import chosen_filters
from smart_recorder.desk.web.refresher import Refresher
from smart_recorder.store.notes import MAX_TEXT, STATUSES, outcome


def add_notes(app: Flask, catalog: Catalog, refresher: Refresher) -> None:
    app.jinja_env.globals |= {"notes_of": partial(notes_of, catalog), "statuses": STATUSES, "max_note": MAX_TEXT}
    app.jinja_env.filters |= {"changes": changes, "outcome": outcome}

    @app.post("/events/<ref>/note")
    def note(ref: str) -> ResponseReturnValue:
        entry, form = catalog.event(ref), request.form
        try:
            status = form.get("status") or None
            add_note(catalog, entry, form.get("text", ""), status, form.getlist("tags"), form.getlist("untag"))
        except InputError as error:
            abort(400, str(error))
        refresher.refresh()
        return redirect(url_for("event", ref=entry.ref, _anchor="notes", **chosen_filters(request.args)), 303)  # type: ignore[arg-type]
