"""Takes docs/images/viewer.png in headless Chromium, from real runs on a small project. The model is scripted."""

import io
import os
import sys
import tempfile
from dataclasses import replace
from pathlib import Path
from threading import Thread

from PIL import Image

from autodev.core.settings import TokenPrices
from autodev.store.store import Store
from autodev.ui.web.routes import Routes
from autodev.ui.web.server import Viewer

CHECKOUT = Path(__file__).resolve().parents[1]
sys.path.append(str(CHECKOUT / "tests"))

from support.browser import Tab, chromium  # noqa: E402
from support.project import Project  # noqa: E402
from support.script import Turn, bash, editor  # noqa: E402

WIDTH = 1280
HEIGHT = 900
PRICES = TokenPrices(3, 15, 0.3, 3.75)
FILES = {
    "cart.py": """\
CODES = {"SPRING": 10}


def total(items, code=None):
    amount = sum(price * quantity for price, quantity in items)
    if code:
        amount -= CODES[code] / 100
    return amount
""",
    "test_cart.py": """\
from cart import total


def test_total():
    assert total([(5, 2), (3, 4)]) == 22


def test_cents_are_kept():
    assert total([(2.25, 2)]) == 4.5


def test_discount():
    assert total([(50, 2)], "SPRING") == 90
""",
}


def with_usage(*turns: Turn) -> list[Turn]:
    """Give each turn the token counts of a conversation that grows, and is cached."""
    return [replace(turn, usage=(2400 + 600 * n, 140, 2200 * min(n, 1), 0)) for n, turn in enumerate(turns)]


def make_runs(shop: Project) -> str:
    """Make a run that breaks a test and one that is verified, and return the id of the second."""
    cart = shop / "cart.py"
    run_tests = bash("pytest -q --tb=short")
    rounding = editor("str_replace", cart, old_str="return amount", new_str="return round(amount)")
    shop.run(*with_usage(rounding, run_tests), objective="Round the total to whole cents.", price=PRICES, max_steps=2)
    fix = editor("str_replace", cart, old_str="-= CODES[code] / 100", new_str="-= amount * CODES[code] / 100")
    script = with_usage(
        replace(bash("grep -n CODES cart.py"), text="I'll find where the codes are used."),
        replace(fix, text="It subtracts the rate itself, and should subtract that share of `amount`."),
        run_tests,
        Turn("A code takes its percentage off the total."),
    )
    objective = "Discount codes take off cents, not a percentage. Make test_discount pass."
    return shop.run(*script, objective=objective, price=PRICES).record.id


def take_picture(repository: Path, run_id: str) -> bytes:
    with Viewer(Routes(Store.from_environment(), repository)) as viewer, chromium() as browser:
        Thread(target=viewer.serve_forever, daemon=True).start()
        tab = Tab(browser)
        tab.resize(WIDTH, HEIGHT)
        tab.open(f"{viewer.url}#{run_id}").shows(".verdict", "verified")
        tab.shows(".runs .objective")
        tab.click(".command summary", "str_replace")
        tab.shows("pre.added")
        picture = tab.screenshot()
        viewer.shutdown()
        return picture


if __name__ == "__main__":
    with tempfile.TemporaryDirectory(prefix="") as name:
        os.environ["AUTODEV_HOME"] = f"{name}/store"
        os.environ["PATH"] = f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}"  # for pytest
        shop = Project(Path(name) / "shop").commit(FILES)
        png = take_picture(shop.path, make_runs(shop))
    Image.open(io.BytesIO(png)).save(CHECKOUT / "docs/images/viewer.png", optimize=True)
