"""Headless Chromium."""

import os
import shutil

import pytest


def open_browser(*flags):
    """Skips the test if there is none."""
    browser, driver = shutil.which("chromium"), shutil.which("chromedriver")
    if not (browser and driver):
        pytest.skip("needs chromium and chromedriver")
    webdriver = pytest.importorskip("selenium.webdriver")

    options = webdriver.ChromeOptions()
    options.binary_location = browser
    options.set_capability("goog:loggingPrefs", {"browser": "ALL"})
    for flag in ("gpu", "quic", "background-networking", "component-update", "sync"):
        options.add_argument(f"--disable-{flag}")
    for flag in ("--headless", "--no-first-run", *["--no-sandbox"] * (os.geteuid() == 0), *flags):
        options.add_argument(flag)
    return webdriver.Chrome(options, webdriver.ChromeService(driver))


def set_width(page, width):
    metrics = {"width": width, "height": 800, "deviceScaleFactor": 1, "mobile": False}
    page.execute_cdp_cmd("Emulation.setDeviceMetricsOverride", metrics)
