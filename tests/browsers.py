"""Chromium and Firefox behind one small interface, with no use of the network."""

import base64
import io
import shutil
import time
from contextlib import contextmanager

import pypdf
from playwright.sync_api import sync_playwright

DESKTOP, PHONE = (1100, 640), (390, 700)

CHROMIUM_FLAGS = ["--disable-gpu", "--disable-quic", "--no-first-run", "--disable-sync"]
CHROMIUM_FLAGS += ["--disable-background-networking", "--disable-component-update"]
# Without these, each page starts a process, and the unseen toolbar is drawn in one of its own.
CHROMIUM_FLAGS += [
    "--disable-software-rasterizer",
    "--disable-features=RenderDocument,BackForwardCache,SpareRendererForSitePerProcess,"
    "InitialWebUI,WebUIOmniboxPopup,WebUIOmniboxAimPopup,PaintHolding",
]
FIREFOX_SETTINGS = {
    "network.dns.disabled": True,
    "network.proxy.type": 0,
    "network.captive-portal-service.enabled": False,
    "network.connectivity-service.enabled": False,
    "dom.ipc.processPrelaunch.enabled": False,
    "dom.ipc.keepProcessesAlive.file": 1,
    "fission.autostart": False,
    "browser.newtab.preload": False,
    "browser.download.folderList": 2,
    "browser.download.alwaysOpenPanel": False,
}
_LOADED = "() => document.readyState === 'complete' && location.href.split('#')[0]"
_FIND = """(css, text) => [...document.querySelectorAll(css)]
    .find(one => one.checkVisibility() && one.textContent.includes(text))"""


class Tab:
    """An element is named by a CSS selector, and if that finds several, by text that it holds."""

    path = None

    def open(self, path, address="", size=DESKTOP):
        self.resize(*size)
        if path == self.path:
            self.load("about:blank")  # Or only the address would change.
        self.path = path
        self.load(path.as_uri() + address)
        return self

    def texts(self, css):
        script = "css => [...document.querySelectorAll(css)].map(one => one.textContent)"
        return self.run(script, css)

    def text(self, css):
        return " ".join(self.texts(css))

    def click(self, css, text=""):
        self.element(css, text).click()
        self.settle()

    def choose(self, label, option):
        """Pick the option that starts with `option`, in the menu whose name is `label`."""
        script = """(label, text) => {
            const menu = document.querySelector(`select[aria-label="${label}"]`);
            [...menu.options].find(one => one.text.startsWith(text)).selected = true;
            menu.dispatchEvent(new Event("change"));
        }"""
        self.run(script, label, option)

    def back(self):
        """As the browser's button does. It returns once the page has heard of it."""
        self.run(
            """() => new Promise(done => {
                addEventListener("hashchange", () => setTimeout(done), { once: true });
                history.back();
            })"""
        )

    def settle(self):
        """A link changes the address at once, but the page hears of it in a later task."""
        self.run("() => new Promise(done => setTimeout(done))")

    def printed(self):
        """The text on paper, without white space, which layout puts anywhere."""
        pages = pypdf.PdfReader(io.BytesIO(self.pdf())).pages
        return "".join("".join(page.extract_text() for page in pages).split())


class Chromium(Tab):
    def __init__(self, page):
        self.page, self.faults = page, []
        page.set_default_timeout(60_000)
        page.on("pageerror", self.faults.append)
        page.on("console", self.faults.append)
        page.on("request", self._requested)
        page.on("dialog", lambda dialog: dialog.accept())

    def _requested(self, request):
        if not request.is_navigation_request() and not request.url.startswith("data:"):
            self.faults.append(request.url)

    def load(self, url):
        self.page.goto(url)

    def reload(self):
        self.page.reload()

    def resize(self, width, height):
        self.page.set_viewport_size({"width": width, "height": height})

    def run(self, function, *arguments):
        return self.page.evaluate(f"all => ({function})(...all)", list(arguments))

    def element(self, css, text):
        found = self.page.evaluate_handle(f"all => ({_FIND})(...all)", [css, text]).as_element()
        assert found, f"No visible {css} holds {text!r}."
        return found

    def press(self, *keys):
        for key in keys:
            self.page.keyboard.press(key)
        self.settle()

    def double_click(self, css, text=""):
        self.element(css, text).dblclick()
        self.settle()

    def confirm(self, css, text=""):
        """Click, and agree to what the page then asks."""
        self.click(css, text)

    def hold(self, key, repeats):
        for _ in range(1 + repeats):
            self.page.keyboard.down(key)
        self.page.keyboard.up(key)

    @contextmanager
    def second_tab(self):
        with self.page.context.new_page() as page:
            other = Chromium(page)
            yield other
        self.faults += other.faults

    def pdf(self):
        return self.page.pdf()

    def download(self, css):
        with self.page.expect_download() as started:
            self.click(css)
        return started.value.suggested_filename, started.value.path().read_bytes()

    def screenshot(self, path):
        self.page.screenshot(path=path, full_page=True)


class Firefox(Tab):
    def __init__(self, driver, downloads):
        self.driver, self.downloads, self.faults = driver, downloads, []
        driver.script.add_javascript_error_handler(self.faults.append)

    def load(self, url):
        """Just after a download, the driver may return while the last page is still on view."""
        self.driver.get(url)
        deadline = time.monotonic() + 60
        while self.run(_LOADED) != url.partition("#")[0]:
            assert time.monotonic() < deadline, f"{url} did not load."
            time.sleep(0.02)

    def reload(self):
        self.driver.refresh()

    def resize(self, width, height):
        size = {"width": width, "height": height}
        self.driver.browsing_context.set_viewport(self.driver.current_window_handle, size)

    def run(self, function, *arguments):
        return self.driver.execute_script(f"return ({function})(...arguments)", *arguments)

    def element(self, css, text):
        found = self.run(_FIND, css, text)
        assert found, f"No visible {css} holds {text!r}."
        self.run("one => one.scrollIntoView({block: 'center'})", found)
        return found

    def press(self, *keys):
        from selenium.webdriver import ActionChains, Keys

        names = {"Backspace": "BACKSPACE", "Enter": "RETURN", "Tab": "TAB"}
        names |= {f"Arrow{way}": way.upper() for way in ("Left", "Right", "Up", "Down")}
        typed = [getattr(Keys, names[key]) if key in names else key for key in keys]
        ActionChains(self.driver).send_keys(*typed).perform()
        self.settle()

    def double_click(self, css, text=""):
        from selenium.webdriver import ActionChains

        ActionChains(self.driver).double_click(self.element(css, text)).perform()
        self.settle()

    def confirm(self, css, text=""):
        """Click, and agree to what the page then asks."""
        self.run("() => { window.confirm = () => true; }")
        self.click(css, text)

    def hold(self, key, repeats):
        from selenium.webdriver import ActionChains

        actions = ActionChains(self.driver)
        for _ in range(1 + repeats):
            actions.key_down(key)
        actions.key_up(key).perform()

    @contextmanager
    def second_tab(self):
        """The first tab cannot be driven until the second is closed."""
        first, path = self.driver.current_window_handle, self.path
        self.driver.switch_to.new_window("tab")
        self.path = None
        try:
            yield self
        finally:
            self.driver.close()
            self.driver.switch_to.window(first)
            self.path = path

    def pdf(self):
        return base64.b64decode(self.driver.print_page())

    def download(self, css):
        self.click(css)
        deadline = time.monotonic() + 60
        while not (saved := [one for one in self.downloads.glob("*.csv") if one.stat().st_size]):
            assert time.monotonic() < deadline, "Nothing was saved."
            time.sleep(0.02)
        content = saved[0].read_bytes()
        saved[0].unlink()
        return saved[0].name, content

    def screenshot(self, path):
        self.driver.save_full_page_screenshot(str(path))


@contextmanager
def chromium(downloads):
    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(
            executable_path=shutil.which("chromium"), args=CHROMIUM_FLAGS, downloads_path=downloads
        )
        yield Chromium(browser.new_context(offline=True).new_page())


@contextmanager
def firefox(downloads):
    from selenium import webdriver

    options = webdriver.FirefoxOptions()
    options.binary_location, options.enable_bidi = shutil.which("firefox"), True
    options.add_argument("-headless")
    for name, value in (FIREFOX_SETTINGS | {"browser.download.dir": str(downloads)}).items():
        options.set_preference(name, value)
    service = webdriver.FirefoxService(shutil.which("geckodriver"))
    with webdriver.Firefox(options, service) as driver:
        yield Firefox(driver, downloads)


BROWSERS = {"chromium": (chromium, ["chromium"]), "firefox": (firefox, ["firefox", "geckodriver"])}
"""How to start each, and the programs that it needs on PATH."""
