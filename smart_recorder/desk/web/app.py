"""The routes. No name from the store is part of an address or a path: an event goes by its `ref`."""

import shlex
import time
from functools import partial
from typing import Any
from urllib.parse import urlencode

from flask import Flask, Response, abort, jsonify, redirect, render_template, request, send_file, url_for
from flask.typing import ResponseReturnValue
from werkzeug.exceptions import HTTPException, RequestedRangeNotSatisfiable
from werkzeug.utils import secure_filename

from smart_recorder.core import formatting
from smart_recorder.core.errors import Error
from smart_recorder.desk.catalog.catalog import Catalog, Entry, UnavailableError, UnknownEventError, explain
from smart_recorder.desk.download import download_mcap
from smart_recorder.desk.web import wording
from smart_recorder.desk.web.clip_cache import ClipCache
from smart_recorder.desk.web.event import clip_requests, event_facts
from smart_recorder.desk.web.guards import FOXGLOVE, guard
from smart_recorder.desk.web.notes import add_notes
from smart_recorder.desk.web.overview import chosen_filters, overview_facts
from smart_recorder.desk.web.refresher import Refresher
from smart_recorder.desk.web.vehicle import add_vehicle_page
from smart_recorder.desk.web.viewer.routes import add_viewer
from smart_recorder.previews.files import PREVIEW_VIDEO, THUMBNAIL

_PREVIEW_TYPES = {THUMBNAIL: "image/jpeg", PREVIEW_VIDEO: "video/mp4"}
_STATUSES = (UnknownEventError, 404), (FileNotFoundError, 404), (UnavailableError, 409)
_HEADINGS = {403: "Refused", 404: "Not found", 409: "The clip is not available"}


def create_app(catalog: Catalog, refresher: Refresher, cache: ClipCache) -> Flask:
    app = Flask(__name__)
    guard(app)
    app.jinja_env.finalize = wording.encodable
    app.jinja_env.globals |= {"location": catalog.location, "refresher": refresher, "explain": explain}
    app.jinja_env.filters |= {
        "ago": lambda moment: wording.ago(time.time_ns() - moment),
        "counted": formatting.counted,
        "duration": wording.duration,
        "length_of_time": wording.length_of_time,
        "moment": wording.moment,
        "number": wording.number,
        "quoted": shlex.quote,
        "short": wording.short,
        "size": wording.size,
        "tick": wording.tick,
        "thousands": "{:,}".format,
    }
    for kind in (Error, OSError, HTTPException):
        app.register_error_handler(kind, _error_page)

    add_notes(app, catalog, refresher)
    add_vehicle_page(app, catalog, refresher)
    add_viewer(app, catalog, cache)

    @app.before_request
    def keep_fresh() -> None:
        if request.endpoint in ("overview", "event", "vehicle", "refreshes"):
            refresher.refresh_if_due()

    @app.get("/")
    def overview() -> ResponseReturnValue:
        refreshes = refresher.attempts  # read first, so that the script sees one that ends meanwhile
        facts = overview_facts(catalog, request.args)
        return render_template("overview.html", refreshes=refreshes, **facts), 400 if facts["mistake"] else 200

    @app.get("/refreshes")
    def refreshes() -> Response:
        return jsonify(refreshes=refresher.attempts)

    @app.get("/events/<ref>")
    def event(ref: str) -> str:
        refreshes, entry = refresher.attempts, catalog.event(ref)
        facts = event_facts(catalog, entry, request.args, is_reachable=not refresher.error)
        return render_template("event.html", refreshes=refreshes, entry=entry, **facts)

    @app.get("/events/<ref>/<name>")
    def preview(ref: str, name: str) -> Response:
        if name not in _PREVIEW_TYPES:
            abort(404)
        if refresher.error:  # a browser's few connections would all wait for the store
            abort(503)
        content = catalog.preview(catalog.event(ref), name)
        response = Response(content, mimetype=_PREVIEW_TYPES[name], headers={"Cache-Control": "private, max-age=3600"})
        response.make_conditional(request, accept_ranges=True, complete_length=len(content))
        return response

    @app.post("/events/<ref>/request")
    def request_clip(ref: str) -> ResponseReturnValue:
        entry = catalog.event(ref)
        catalog.request(entry)
        return redirect(url_for("event", ref=entry.ref, **chosen_filters(request.args)), 303)  # type: ignore[arg-type]

    @app.post("/events/<ref>/withdraw")
    def withdraw_request(ref: str) -> ResponseReturnValue:
        entry = catalog.event(ref)
        for placed in clip_requests(catalog, entry):
            catalog.withdraw(placed)
        return redirect(url_for("event", ref=entry.ref, **chosen_filters(request.args)), 303)  # type: ignore[arg-type]

    def link(entry: Entry, endpoint: str) -> str:
        key = catalog.stored_files(entry), *((part.origin, part.clip, part.state) for part in entry.parts)
        size = sum(part.clip.size for part in entry.parts if part.clip)
        secret = cache.link(key, endpoint, size, partial(download_mcap, catalog, entry))
        name = secure_filename(f"{entry.event.vehicle[:60]} {entry.clip.name[:120] if entry.clip else ''}") or "clip"
        return url_for(endpoint, secret=secret, name=name, _external=True)

    @app.post("/events/<ref>/download")
    def download(ref: str) -> ResponseReturnValue:
        url = link(catalog.event(ref), "downloaded_clip")
        return jsonify(download=url) if _is_script() else redirect(url, 303)

    @app.post("/events/<ref>/foxglove")
    def foxglove(ref: str) -> ResponseReturnValue:
        query = urlencode({"ds": "remote-file", "ds.url": link(catalog.event(ref), "shared_clip")})
        url = f"{FOXGLOVE}/~/view?{query}"
        return jsonify(foxglove=url, desktop=f"foxglove://open?{query}") if _is_script() else redirect(url, 303)

    @app.get("/download/<secret>/<name>.mcap", endpoint="downloaded_clip")
    @app.route("/foxglove/<secret>/<name>.mcap", endpoint="shared_clip", methods=["GET", "OPTIONS"])
    def clip(secret: str, name: str) -> Response:
        path = cache.find(str(request.endpoint), secret)
        if not path:
            abort(404, "This link has expired. Open the clip again from its event's page.")
        if request.method == "OPTIONS":
            return Response()
        name = f"{secure_filename(name)}.mcap"
        response = send_file(path, "application/octet-stream", as_attachment=True, download_name=name)
        response.headers.update({"Accept-Ranges": "bytes", "Cache-Control": "no-store"})
        return response

    return app


def _is_script() -> bool:
    return request.accept_mimetypes.best == "application/json"


def _error_page(error: Any) -> ResponseReturnValue:
    if isinstance(error, RequestedRangeNotSatisfiable):
        return error.get_response()
    if isinstance(error, HTTPException):
        status, message = error.code or 500, error.description
    else:
        status, message = next((code for kind, code in _STATUSES if isinstance(error, kind)), 502), str(error)
    if request.endpoint == "shared_clip":  # other sites get this far, so it must not name the store
        return Response("This link has expired.\n", status, mimetype="text/plain")
    if _is_script():
        return jsonify(error=message), status
    return render_template("error.html", heading=_HEADINGS.get(status, "That did not work"), message=message), status
