"""The fleet's pages, without a server."""

import html
import re
from urllib.parse import parse_qs, urlsplit

from smart_recorder.desk.catalog.catalog import Catalog
from smart_recorder.desk.web.app import create_app
from smart_recorder.desk.web.clip_cache import ClipCache
from smart_recorder.desk.web.refresher import Refresher


class Site:
    def __init__(self, location, folder):
        catalog = Catalog(location)
        self.refresher = Refresher(catalog)
        self.refresher.refresh()
        self.client = create_app(catalog, self.refresher, ClipCache(folder)).test_client()
        self.get = self.client.get
        self.get("/static/style.css", query_string={"token": self.client.application.config["TOKEN"]}).close()

    def text(self, path, status=200):
        response = self.get(path)
        assert response.status_code == status, response.text
        return " ".join(html.unescape(re.sub(r"<[^>]*>", " ", response.text)).split())

    def listed(self, query=""):
        return re.findall(r'class="event" href="([^"]*)"', self.get(f"/?{query}").text)

    def post(self, path, **headers):
        token = self.client.application.jinja_env.globals["token"]
        return self.client.post(path, data={"token": token}, headers=headers)

    def foxglove_link(self):
        url = urlsplit(self.post("/events/stored/foxglove").location)
        query = parse_qs(url.query)
        assert (url.netloc, url.path, query["ds"]) == ("app.foxglove.dev", "/~/view", ["remote-file"])
        return query["ds.url"][0]
