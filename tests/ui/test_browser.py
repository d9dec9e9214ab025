"""The pages in Debian's Chromium, which .ci/install/chromium.sh installs."""

import shutil

import pytest

from lakehouse.ui.app import create_app
from lakehouse.ui.server import serving

pytestmark = pytest.mark.services


@pytest.fixture(scope="module")
def browser():
    from selenium import webdriver

    chromium, driver = shutil.which("chromium"), shutil.which("chromedriver")
    # Without both paths, Selenium would download a browser.
    assert chromium and driver, "run .ci/install/chromium.sh"
    options = webdriver.ChromeOptions()
    options.binary_location = chromium
    options.set_capability("goog:loggingPrefs", {"browser": "ALL"})
    for flag in (
        "--headless",
        "--no-sandbox",
        "--no-proxy-server",
        "--disable-dev-shm-usage",
        "--disable-background-networking",
        "--disable-component-update",
        "--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1",
    ):
        options.add_argument(flag)
    with webdriver.Chrome(options, webdriver.ChromeService(driver)) as browser:
        yield browser


@pytest.fixture
def site(catalog):
    with serving(create_app(catalog), "127.0.0.1", 0) as url:
        yield url


def texts(browser, selector):
    return [element.text for element in browser.find_elements("css selector", selector)]


def test_a_table_is_one_click_away_and_its_markup_stays_text(browser, site, markup):
    browser.get(site)
    assert texts(browser, "#tables a") == ["empty", "orders"]
    browser.find_element("link text", "orders").click()
    assert texts(browser, "h2") == ["Schema", "Definition", "Tablets", "Sample rows", "Timeline"]
    assert texts(browser, "#sample th") == ["id", "region", markup]
    assert texts(browser, "#sample td:last-child") == [markup] * 20
    assert not browser.find_elements("css selector", "img, script")
    assert browser.get_log("browser") == []
    loaded = browser.execute_script(
        "return performance.getEntriesByType('resource').map(r => r.name)"
    )
    assert loaded and all(url.startswith(site) for url in loaded)


def test_bars_are_drawn_to_scale(browser, site, catalog):
    browser.set_window_size(1280, 900)
    browser.get(f"{site}/tables/orders")
    widths = sorted(
        sum(part.rect["width"] for part in bar.find_elements("css selector", "rect"))
        for bar in browser.find_elements("css selector", "#tablets svg")
    )
    sizes = sorted(catalog.table("orders").partitions()["bytes"])
    assert [width / widths[-1] for width in widths] == pytest.approx(
        [size / sizes[-1] for size in sizes], abs=0.01
    )


@pytest.mark.parametrize("path", ["/tables", "/tables/orders"])
def test_a_narrow_window_needs_no_sideways_scrolling(browser, site, path):
    browser.set_window_size(500, 900)
    browser.get(site + path)
    assert browser.execute_script("return document.documentElement.scrollWidth <= innerWidth")
