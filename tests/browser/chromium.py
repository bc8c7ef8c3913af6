"""A headless Chromium that can reach loopback alone, and a page in it."""

import contextlib
import os
import re
import shutil
import sys
import time

from harness import environment

# Selenium has an environment of its own, so that only these tests wait for it.
sys.path += map(str, environment("browser").glob("lib/python*/site-packages"))

from selenium import webdriver
from selenium.common.exceptions import StaleElementReferenceException
from selenium.webdriver import Keys

__all__ = ["OTHER_SITE", "Keys", "Page", "chromium"]

OTHER_SITE = "site.test"
FLAGS = [
    "--headless=new",
    "--no-sandbox",  # which root and containers cannot have
    "--disable-gpu",
    "--hide-scrollbars",
    "--disable-dev-shm-usage",
    "--disable-background-networking",
    "--disable-component-update",
    "--disable-sync",
    "--no-first-run",
    "--no-pings",
    "--no-proxy-server",
    f"--host-resolver-rules=MAP {OTHER_SITE} 127.0.0.1, MAP * ~NOTFOUND, EXCLUDE 127.0.0.1",
]
# The visible elements that fit a selector, within the dialog if one is open.
FIND = """
const root = document.querySelector("dialog[open]") ?? document;
return [...root.querySelectorAll(arguments[0])].filter((e) => e.checkVisibility())
"""


@contextlib.contextmanager
def chromium(folder):
    programs = [shutil.which(name) for name in ("chromium", "chromedriver")]
    assert all(programs), "Chromium is missing: run scripts/deps.sh browser"
    options = webdriver.ChromeOptions()
    options.binary_location = programs[0]
    options.set_capability("goog:loggingPrefs", {"browser": "WARNING"})
    for flag in [*FLAGS, f"--user-data-dir={folder}/profile"]:
        options.add_argument(flag)
    # Told where the driver is, Selenium downloads nothing.
    env = {**os.environ, "XDG_CONFIG_HOME": str(folder), "XDG_CACHE_HOME": str(folder)}
    driver = webdriver.Chrome(options, webdriver.ChromeService(programs[1], env=env))
    try:
        yield driver
    finally:
        driver.quit()


class Page:
    """Each method waits for what it needs."""

    def __init__(self, driver):
        self.driver = driver
        self.run = driver.execute_script
        self.expected = []
        self.emulate()

    def emulate(self, width=1280, height=900, scheme="light", scale=1):
        screen = {"width": width, "height": height, "deviceScaleFactor": scale, "mobile": False}
        media = {"features": [{"name": "prefers-color-scheme", "value": scheme}]}
        self.driver.execute_cdp_cmd("Emulation.setDeviceMetricsOverride", screen)
        self.driver.execute_cdp_cmd("Emulation.setEmulatedMedia", media)

    def open(self, server, route=""):
        self.driver.get(f"http://127.0.0.1:{server.port + 1}/console/{route}")

    def wait(self, condition, what):
        """Asks less often than `wait_until`, which would take the browser's share of the CPU."""
        deadline = time.monotonic() + 30
        while not (value := condition()):
            assert time.monotonic() < deadline, f"waited for {what} in {self.texts('body, form')}"
            time.sleep(0.05)
        return value

    def texts(self, selector):
        return self.run(f"{FIND}.map((e) => e.innerText)", selector)

    def see(self, text, selector="body"):
        """Returns the whole text of the element that has it. `text` may be a compiled pattern."""
        pattern = text if isinstance(text, re.Pattern) else re.compile(re.escape(text))
        found = self.wait(
            lambda: [each for each in self.texts(selector) if pattern.search(each)],
            f"{text!r} in {selector}",
        )
        return found[0]

    def find(self, selector):
        return self.wait(lambda: self.run(FIND, selector), selector)[0]

    def control(self, label):
        script = f"{FIND}.filter((e) => e.textContent === arguments[1])"
        return self.wait(lambda: self.run(script, "a, button, summary", label), repr(label))[0]

    def click(self, label):
        def clicked():
            with contextlib.suppress(StaleElementReferenceException):
                control = self.control(label)
                return control.is_enabled() and control.click() is None

        self.wait(clicked, f"{label!r} to be enabled")

    def fill(self, selector, text, *keys):
        """The text comes at once, as if pasted: typing it would take a call for each letter."""
        field = self.find(selector)
        self.run("arguments[0].focus(); arguments[0].select()", field)
        self.driver.execute_cdp_cmd("Input.insertText", {"text": text})
        if keys:
            field.send_keys(*keys)

    def press(self, *keys):
        self.driver.switch_to.active_element.send_keys(*keys)

    def expect_error(self, pattern):
        """Chromium logs each call that fails, even where the page deals with it."""
        self.expected.append(pattern)

    def leave(self):
        """Returns the errors and warnings that were not expected, the policy's among them."""
        self.run("try { sessionStorage.clear(); localStorage.clear() } catch {}")
        self.driver.get("about:blank")
        messages = [entry["message"] for entry in self.driver.get_log("browser")]
        return [m for m in messages if not any(re.search(p, m) for p in self.expected)]
