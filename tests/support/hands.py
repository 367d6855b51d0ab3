"""Draws on the set-up page. Points are fractions of the picture."""

import numpy as np
from playwright.sync_api import expect


class Mouse:
    def __init__(self, page):
        self.page = page
        expect(page.locator("#state")).to_have_text("Live")
        expect(page.locator("#notice")).to_be_hidden()

    def at(self, point):
        self.page.locator("#stage").scroll_into_view_if_needed()
        box = self.page.locator("#stage").bounding_box()
        return box["x"] + point[0] * box["width"], box["y"] + point[1] * box["height"]

    def mark(self, *points):
        for point in points:
            self.page.mouse.click(*self.at(point))

    def drag(self, start, end):
        self.page.mouse.move(*self.at(start))
        self.page.mouse.down()
        self.page.mouse.move(*self.at(end), steps=4)
        self.page.mouse.up()


class Finger(Mouse):
    def mark(self, *points):
        for point in points:
            self.page.touchscreen.tap(*self.at(point))

    def drag(self, start, end):
        session = self.page.context.new_cdp_session(self.page)
        way = np.linspace(self.at(start), self.at(end), 5).tolist()
        for kind, (x, y) in zip(["touchStart"] + ["touchMove"] * 4, way, strict=True):
            touch = {"type": kind, "touchPoints": [{"x": x, "y": y}]}
            session.send("Input.dispatchTouchEvent", touch)
        session.send("Input.dispatchTouchEvent", {"type": "touchEnd", "touchPoints": []})


def press(page, name):
    page.get_by_role("button", name=name, exact=True).click()


def sign_in(page, password):
    page.get_by_label("Password").fill(password)
    press(page, "Sign in")
    expect(page.locator("#state")).to_have_text("Live")
