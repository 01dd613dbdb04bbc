import contextlib
import http.server
import re
import shutil
import ssl
import subprocess
import threading

import pytest

from support import COMMAND, wait_for
from support.browser import open_browser, set_width
from support.stores import StoredRobot, event

for module in ("flask", "waitress", "obstore", "av"):
    pytest.importorskip(module)

READ = """const [url, done] = arguments;
fetch(url, {headers: {Range: "bytes=-8"}}).then(async r => done([r.headers.get("Accept-Ranges"), await r.text()]), () => done(null))"""  # noqa: E501
EMBED = """const [url, done] = arguments;
Object.assign(new Image(), {onload: () => done(true), onerror: () => done(false), src: url})"""


class EmptyPage(http.server.BaseHTTPRequestHandler):
    def do_GET(self):
        self.send_response(200)
        self.send_header("Content-Type", "text/html")
        self.end_headers()
        self.wfile.write(b"<title>another site</title>")


@contextlib.contextmanager
def other_sites(folder):
    """Gives the flags with which a browser finds a stand-in for Foxglove and another site here, and nothing else."""
    if not shutil.which("openssl"):
        pytest.skip("needs openssl")
    key = ["-newkey", "ec", "-pkeyopt", "ec_paramgen_curve:P-256", "-nodes", "-keyout", folder / "key"]
    subprocess.run(["openssl", "req", "-x509", *key, "-out", folder / "cert", "-subj", "/CN=test"], check=True)
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    context.load_cert_chain(folder / "cert", folder / "key")
    with http.server.ThreadingHTTPServer(("127.0.0.1", 0), EmptyPage) as server:
        server.socket = context.wrap_socket(server.socket, server_side=True, do_handshake_on_connect=False)
        threading.Thread(target=server.serve_forever, daemon=True).start()
        rules = "".join(f"MAP {name} 127.0.0.1:{server.server_port}, " for name in ("app.foxglove.dev", "other.test"))
        rules += "MAP * ~NOTFOUND, EXCLUDE 127.0.0.1"
        try:
            yield f"--host-resolver-rules={rules}", "--no-proxy-server", "--ignore-certificate-errors"
        finally:
            server.shutdown()


@pytest.fixture
def server(store):
    with subprocess.Popen([*COMMAND, "serve", store, "--port", "0"], stdout=subprocess.PIPE, text=True) as process:
        try:
            yield process, re.search(r"http://127\.0\.0\.1:\d+/\S+", process.stdout.readline())[0]
        finally:
            process.terminate()


@pytest.mark.slow
def test_a_user_browses_downloads_and_requests_and_other_sites_cannot(server, store, nasty, tmp_path):
    process, printed = server
    url = printed.partition("?")[0]
    with other_sites(tmp_path) as flags, open_browser(*flags) as page:

        def value(expression):
            return page.execute_script(f"return {expression}")

        def wait_for_text(words):
            wait_for(lambda: words in value("document.body?.innerText ?? ''"), words)

        def press(label):
            page.find_element("xpath", f"//button[text()='{label}']").click()

        page.get(printed)
        for path in ("events/odd", ""):
            page.get(url + path)
            for width in (375, 1280):
                set_width(page, width)
                assert value("document.documentElement.scrollWidth") <= width
            assert value("[...document.scripts].every(script => script.src.includes('/static/'))")
            assert value("performance.getEntriesByType('resource').every(r => r.name.startsWith(origin))")
        wait_for_text(nasty)
        wait_for(lambda: value("[...document.images].filter(i => i.naturalWidth == 160).length") == 3, "thumbnails")
        page.find_element("name", "where").send_keys("id == 'stored'\n")
        wait_for_text("1 event\nnewest first")
        page.find_element("class name", "event").click()
        wait_for(lambda: value("document.querySelector('video')?.videoWidth") == 160, "the video")

        page.execute_cdp_cmd("Browser.setDownloadBehavior", {"behavior": "allow", "downloadPath": str(tmp_path)})
        press("Download MCAP")
        assert wait_for(lambda: next(tmp_path.glob("rover_*.mcap"), None), "the file").read_bytes()[1:5] == b"MCAP"
        press("Open in Foxglove")
        wait_for_text("The clip is ready")
        assert [line for line in page.get_log("browser") if line["level"] == "SEVERE"] == []
        own, (opened,) = page.current_window_handle, wait_for(lambda: page.window_handles[1:], "a new tab")
        page.switch_to.window(opened)
        link = wait_for(lambda: value("new URLSearchParams(location.search).get('ds.url')"), "the link")
        assert page.execute_async_script(READ, link)[0] == "bytes"
        assert page.execute_async_script(READ, link)[1].endswith("MCAP0\r\n")
        assert page.execute_async_script(READ, url) is None
        page.get("https://other.test/")
        assert page.execute_async_script(READ, link) is None
        assert not page.execute_async_script(EMBED, f"{url}events/stored/thumbnail.jpg")
        page.close()
        page.switch_to.window(own)

        page.get(f"{url}events/waiting")
        press("Request from the robot")
        wait_for_text("has been requested")
        page.get(url)
        page.find_element("name", "where").send_keys("half typed")
        StoredRobot(store, "new-0003").events(event("new", 100, trigger="just_arrived"))
        wait_for_text("35 events")
        assert value("document.querySelector('[name=where]').value") == "half typed"
        process.terminate()
        wait_for_text("The server does not answer")
    assert process.wait() == 0
    assert not list(tmp_path.glob("cache/smart_recorder/serve/*"))
