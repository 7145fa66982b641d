"""A person at the page, who uses only a mouse, only touch or only a keyboard."""

import contextlib
from urllib.parse import urlsplit

from playwright.sync_api import expect

WAYS = {"mouse": (1280, 800), "touch": (375, 667), "keyboard": (1280, 800)}
HTML = '<img src="x" onerror="document.title = 1"><b>Promote</b>'
FOCUS_FOLLOWS = 4

expect.set_options(timeout=30_000)


class User:
    def __init__(self, page, way):
        self.page, self.way = page, way

    @classmethod
    @contextlib.contextmanager
    def at(cls, browser, way, **options):
        """A script error, another host, users' markup or sideways scrolling fails the test."""
        width, height = WAYS[way]
        screen = {"viewport": {"width": width, "height": height}, "has_touch": way == "touch"}
        with browser.new_context(locale="en-US", **screen, **options) as context:
            page, faults = context.new_page(), []
            page.on("pageerror", lambda error: faults.append(error))
            page.on("console", lambda m: "Security Policy" in m.text and faults.append(m.text))
            hosts = set()
            page.on("request", lambda request: hosts.add(urlsplit(request.url).hostname))
            yield cls(page, way)
            assert page.locator("main img, main b, dialog img, aside img").count() == 0
            assert page.evaluate("document.documentElement.scrollWidth") <= width
        assert (faults, hosts - {"127.0.0.1", None}) == ([], set())

    def visit(self, api, view=None):
        self.page.goto(str(api.base_url.join("/")))
        if view is not None:
            self.press(self.page.get_by_role("link", name=view))

    def reach(self, control):
        """Rests the pointer on a control, scrolls it under the thumb, or tabs to it."""
        if self.way == "mouse":
            control.hover()
        elif self.way == "touch":
            control.scroll_into_view_if_needed()
        else:
            control.wait_for()
            for _ in range(200):
                place = control.evaluate("it => it.compareDocumentPosition(document.activeElement)")
                if not place:
                    return
                self.page.keyboard.press("Shift+Tab" if place & FOCUS_FOLLOWS else "Tab")
            raise AssertionError(f"The keyboard cannot reach {control}.")

    def press(self, control):
        """A button by its name, or any control."""
        if isinstance(control, str):
            control = self.button(control)
        expect(control).to_be_enabled()
        if self.way == "keyboard":
            self.reach(control)
            self.page.keyboard.press("Enter")
        elif self.way == "touch":
            control.tap()
        else:
            control.click()

    def press_where(self, box):
        """Presses without looking: at a place on the screen, or on whatever has the focus."""
        x, y = box["x"] + box["width"] / 2, box["y"] + box["height"] / 2
        if self.way == "keyboard":
            self.page.keyboard.press("Enter")
        elif self.way == "touch":
            self.page.touchscreen.tap(x, y)
        else:
            self.page.mouse.click(x, y)

    def write(self, label, text):
        field = self.page.get_by_label(label, exact=True)
        self.reach(field)
        field.fill(text)

    def choose(self, within, votes):
        for seat, vote in votes.items():
            group = within.get_by_role("radiogroup", name=seat)
            if self.way == "keyboard":
                checked = group.locator(":checked")
                self.reach(checked if checked.count() else group.locator("input").first)
                self.page.keyboard.press("Space")
                while not group.get_by_label(vote).is_checked():
                    self.page.keyboard.press("ArrowRight")
            else:
                self.press(group.get_by_label(vote))

    def sign_in(self, token):
        self.write("Council token", token)
        self.press("Sign in")

    def vote(self, choice, id):
        self.press(f"{choice.capitalize()} #{id}")
        self.press(f"Yes, {choice} #{id}")

    def refresh(self):
        """The page refreshes when its tab comes back, as it does every few seconds."""
        self.page.evaluate("document.dispatchEvent(new Event('visibilitychange'))")

    def button(self, name):
        return self.page.get_by_role("button", name=name, exact=True)

    def card(self, id):
        return self.page.get_by_role("article", name=f"Proposal #{id}", exact=True)
