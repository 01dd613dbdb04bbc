"""The list, the notes and a vehicle's page, as a user works them."""

import threading

import pytest

for module in ("flask", "obstore"):
    pytest.importorskip(module)

from werkzeug.serving import make_server

from smart_recorder.store.orders import KINDS

from support import wait_for
from support.browser import open_browser, set_width
from support.site import Site
from support.stores import StoredRobot, event

DOWN, ENTER = "\ue015", "\ue007"


@pytest.fixture(scope="module")
def browser():
    with open_browser() as page:
        yield page


class Visit:
    def __init__(self, page, site, url):
        self.page, self.site, self.url = page, site, url

    def value(self, expression):
        return self.page.execute_script(f"return {expression}")

    def find(self, selector):
        return self.page.find_element("css selector", selector)

    def wait_for_text(self, words):
        wait_for(lambda: words in self.value("document.body?.innerText ?? ''"), words)


@pytest.fixture
def visit(browser, store, tmp_path):
    StoredRobot(store).heartbeat(
        state="RECORDING", version="0.2.0", orders=tuple(KINDS), campaigns=("wet",), history=90
    )
    site = Site(store, tmp_path)
    with make_server("127.0.0.1", 0, site.client.application, threaded=True) as server:
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        url = f"http://127.0.0.1:{server.server_port}/"
        set_width(browser, 1280)
        browser.get(f"{url}?token={site.client.application.config['TOKEN']}")
        yield Visit(browser, site, url)
        server.shutdown()


def test_each_filter_in_force_is_shown_and_is_removed_alone(visit):
    visit.page.get(f"{visit.url}?trigger=hard_brake&where=value+>+20")
    visit.find(".vehicles a[href*=rover]").click()
    visit.wait_for_text("Vehicle: rover")
    visit.find("#histogram .wide a").send_keys(ENTER)
    visit.wait_for_text("1 event\nnewest first")
    assert visit.value("document.querySelectorAll('.chip').length") == 5
    assert visit.value("document.querySelector('[name=vehicle]').selectedOptions[0].text") == "rover"
    assert visit.find("[name=until]").get_attribute("value").startswith("2023-11-14")
    visit.page.find_element("partial link text", "To:").click()
    visit.wait_for_text("10 events\nnewest first")
    assert visit.value("document.querySelectorAll('.chip').length") == 4


def test_arrow_keys_load_nothing_and_back_shows_the_filter_in_force(visit):
    visit.page.get(visit.url)
    visit.find("[name=trigger]").send_keys(DOWN, DOWN)
    assert visit.value("[location.search, document.activeElement.value]") == ["", "hard_brake"]
    visit.find("[name=where]").send_keys("value > 20", ENTER)
    visit.wait_for_text("10 events\nnewest first")
    visit.page.back()
    wait_for(lambda: visit.value("['trigger', 'where'].every(name => !document.forms[0][name].value)"), "a clear form")


def test_a_live_update_keeps_the_focus(visit, store):
    link = visit.value("(document.querySelectorAll('a.event')[2].focus(), document.activeElement.href)")
    StoredRobot(store, "new-0003").events(event("new", 100))
    visit.site.refresher.refresh()
    visit.page.execute_async_script("update().then(arguments[0])")
    visit.wait_for_text("35 events")
    assert visit.value("document.activeElement.href") == link


def test_a_phone_shows_values_and_has_bars_for_fingers(visit):
    set_width(visit.page, 375)
    visit.page.get(f"{visit.url}?vehicle=rover")
    assert visit.find("#histogram .narrow a").rect["width"] >= 24
    assert visit.value("[...document.querySelectorAll('.event .faint')].every(e => e.scrollWidth <= e.clientWidth)")
    for path in ("?vehicle=rover", "vehicle?name=rover", "vehicle?name=odd-0002"):
        visit.page.get(visit.url + path)
        assert visit.value("document.documentElement.scrollWidth") <= 375


def test_a_note_is_written_on_the_event_and_found_in_the_list(visit, nasty):
    visit.page.get(f"{visit.url}events/old3")
    visit.find("textarea").send_keys(nasty[:50])
    visit.find("[name=status]").send_keys("R")
    visit.find("[name=tags]").send_keys("rain, abs", ENTER)
    visit.wait_for_text("marked resolved, tagged rain, tagged abs")
    visit.wait_for_text(nasty[:50])
    visit.find("[name=untag][value=abs]").click()
    visit.wait_for_text("untagged abs")
    assert "value 3 · resolved rain No clip" in visit.site.text("/?where='rain'+in+tags")


def test_a_moment_is_asked_for_on_the_time_line_and_withdrawn(visit, store):
    visit.find(".more[href*=rover]").click()
    visit.wait_for_text("Version\n0.2.0")
    visit.wait_for_text("Campaigns\nwet")
    assert visit.value("[...document.querySelectorAll('.lane')].map(lane => lane.children.length)") == [1, 0, 1, 1]
    visit.page.find_elements("css selector", ".lane")[3].click()
    visit.find("#at").send_keys(ENTER)
    visit.wait_for_text("No answer yet")
    assert len(list(store.glob("v1/orders/rover-0001/span/*"))) == 1
    visit.find("[name=order]").click()
    wait_for(lambda: not list(store.glob("v1/orders/rover-0001/span/*")), "the withdrawal")


def test_what_the_address_gets_wrong_is_named(store, tmp_path):
    site = Site(store, tmp_path)
    assert "unknown key 'vehicel'" in site.text("/?vehicel=rover")
    assert "no vehicle 'rovre'; the nearest is 'rover'" in site.text("/?vehicle=rovre")
    assert "no trigger 'brake'" in site.text("/?trigger=brake")
    assert "is before From" in site.text("/?since=1h&until=2h", 400)
    assert "has no vehicle 'nobody'" in site.text("/vehicle?name=nobody", 404)


def test_of_a_shared_clip_only_the_pictured_event_has_the_thumbnail(store, spike, tmp_path):
    events = [event("early", 1, trigger="early"), event("urgent", 2, trigger="urgent", priority=9)]
    StoredRobot(store, "shared-0003").list_clip(spike[0], "shared", spike[1], events)
    site = Site(store, tmp_path)
    assert ["thumbnail.jpg" in site.get(f"/?trigger={name}").text for name in ("early", "urgent")] == [False, True]
