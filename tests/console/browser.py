"""Headless Chromium, used as a person would use it: by what the page says."""

import base64
import os
import shutil
import tempfile
from contextlib import contextmanager, suppress
from pathlib import Path

from selenium import webdriver
from selenium.common import ElementClickInterceptedException, StaleElementReferenceException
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
TOO_WIDE = """
return [document.documentElement, ...document.querySelectorAll('.scroller, dialog')]
  .filter(one => one.scrollWidth > one.clientWidth + 1).map(one => one.innerText.slice(0, 80))
"""


class Browser:
    def __init__(self, driver, downloads):
        self.driver, self.width, self._downloads = driver, None, downloads
        driver.execute_cdp_cmd(
            "Browser.setDownloadBehavior", {"behavior": "allow", "downloadPath": str(downloads)}
        )

    def resize(self, width):
        metrics = {"width": width, "height": 900, "deviceScaleFactor": 1, "mobile": False}
        self.driver.execute_cdp_cmd("Emulation.setDeviceMetricsOverride", metrics)
        self.width = width

    def fits(self, name):
        """Nothing is off the screen. With $HEELER_SCREENSHOTS, a picture of the page goes to that folder."""
        if folder := os.environ.get("HEELER_SCREENSHOTS"):
            height = min(self.run("return document.documentElement.scrollHeight"), 2600)
            clip = {"x": 0, "y": 0, "width": self.width, "height": height, "scale": 1}
            shot = self.driver.execute_cdp_cmd(
                "Page.captureScreenshot", {"captureBeyondViewport": True, "clip": clip}
            )
            Path(folder, f"{self.width}-{name}.png").write_bytes(base64.b64decode(shot["data"]))
        assert self.run(TOO_WIDE) == []

    def fill(self, label, text, within="dialog"):
        control = self._control(label, within)
        if control.tag_name != "select":
            control.clear()
        control.send_keys(text)

    def choose_files(self, label, path):
        self._control(label, "main").send_keys(str(path))

    def _control(self, label, within):
        self.sees(label, within)
        labels = self.driver.find_elements(By.CSS_SELECTOR, f"{within} label")
        return next(one for one in labels if one.text.startswith(label)).find_element(By.CSS_SELECTOR, "*")

    def confirm(self, verb, reply):
        self.click(verb, "dialog")
        self.sees(reply, "#news")

    def download(self, label, within="main"):
        self.click(label, within)
        (file,) = until(
            lambda: [
                one
                for one in self._downloads.glob("heeler-*")
                if one.suffix != ".crdownload" and one.stat().st_size
            ]
        )
        text = file.read_text(encoding="utf-8-sig")
        file.unlink()
        return text

    def count(self, selector):
        return self.run("return document.querySelectorAll(arguments[0]).length", selector)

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
            with suppress(StaleElementReferenceException, ElementClickInterceptedException):
                for element in self.driver.find_elements(
                    By.CSS_SELECTOR, f"{within} :is(a, button, summary)"
                ):
                    if element.text.startswith(label):
                        self.run("arguments[0].scrollIntoView({block: 'center'})", element)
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
            yield Browser(running, Path(profile, "downloads"))
