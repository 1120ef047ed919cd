"""Headless Chromium, used as a person would use it: by what the page says."""

import os
import shutil
import tempfile
from contextlib import contextmanager, suppress

from selenium import webdriver
from selenium.common import StaleElementReferenceException
from selenium.webdriver.common.by import By

from tests.support.needs import need, until

FLAGS = (
    "--headless",
    "--disable-gpu",
    "--disable-quic",
    "--no-first-run",
    "--no-proxy-server",
    "--disable-background-networking",
    "--disable-component-update",
    "--disable-sync",
    "--disable-dev-shm-usage",
    "--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1",
    "--window-size=1360,1000",
)


class Browser:
    def __init__(self, driver):
        self.driver = driver

    def open(self, url):
        self.driver.get(url)

    def run(self, script, *arguments):
        return self.driver.execute_script(script, *arguments)

    def text(self, within="body"):
        return self.run(
            "return [...document.querySelectorAll(arguments[0])].map(e => e.innerText).join('\\n')", within
        )

    def sees(self, text, within="body"):
        try:
            until(lambda: text in self.text(within))
        except AssertionError:
            raise AssertionError(f"{text!r} is not in {within}: {self.text()}\n{self.errors()}") from None

    def click(self, label, within="body"):
        def clicked():
            with suppress(StaleElementReferenceException):
                for element in self.driver.find_elements(
                    By.CSS_SELECTOR, f"{within} :is(a, button, summary)"
                ):
                    if element.text.startswith(label):
                        element.click()
                        return True
            return False

        self.sees(label, within)
        until(clicked)

    def press(self, *keys):
        webdriver.ActionChains(self.driver).send_keys(*keys).perform()

    @property
    def focus(self):
        return self.driver.switch_to.active_element.accessible_name

    def errors(self):
        """What scripts threw or the security policy blocked, since it was last asked."""
        entries = self.driver.get_log("browser")
        return [one["message"] for one in entries if one["level"] == "SEVERE" and one["source"] != "network"]


@contextmanager
def chromium():
    program, driver = shutil.which("chromium"), shutil.which("chromedriver")
    need(program and driver, "needs Chromium: apt-get install chromium chromium-driver")
    as_root = hasattr(os, "geteuid") and os.geteuid() == 0  # where it does not start with its sandbox
    with tempfile.TemporaryDirectory(ignore_cleanup_errors=True) as profile:
        options = webdriver.ChromeOptions()
        options.binary_location = program
        options.set_capability("goog:loggingPrefs", {"browser": "ALL"})
        for flag in (*FLAGS, f"--user-data-dir={profile}", *["--no-sandbox"] * as_root):
            options.add_argument(flag)
        with webdriver.Chrome(options, webdriver.ChromeService(driver)) as running:
            yield Browser(running)
