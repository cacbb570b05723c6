"""The explorer in a real JupyterLab: the time from a click on a slider until the new image has loaded.

It needs Chromium on the PATH. Pass a path to save a screenshot.
"""

import json
import secrets
import shutil
import socket
import subprocess
import sys
import time
from contextlib import contextmanager
from pathlib import Path
from statistics import median
from tempfile import TemporaryDirectory

from playwright.sync_api import sync_playwright
from timing import print_table

CELL = dict(cell_type="code", source="import qusfc\n\nqusfc.explore()", metadata={}, outputs=[], execution_count=None)
NOTEBOOK_METADATA = {"kernelspec": {"name": "python3", "display_name": "Python 3"}}
SLIDERS = (
    "phase difference Δ/π",
    "dephasing γ",
    "agents M",
    "differential weight W",
    "crossover rate Cr",
    "preference p₀",
    "target Pr(1|x=0)",
)
# The positions of the clicks on each slider, as fractions of its length.
CLICK_FRACTIONS = (0.55, 0.15, 0.8, 0.3, 0.65, 0.45)
INSTALL_TIMER_SCRIPT = """image => {
    addEventListener("mousedown", () => { window.start = performance.now(); window.elapsed = null }, true);
    image.addEventListener("load", () => { window.elapsed = performance.now() - window.start });
}"""


@contextmanager
def start_jupyterlab():
    """Start a JupyterLab server on loopback, and yield the URL of a notebook that opens the explorer."""
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        port = probe.getsockname()[1]
    token = secrets.token_hex()
    with TemporaryDirectory() as directory:
        notebook = dict(cells=[CELL], metadata=NOTEBOOK_METADATA, nbformat=4, nbformat_minor=4)
        Path(directory, "a.ipynb").write_text(json.dumps(notebook))
        options = [
            "--no-browser",
            "--allow-root",
            "--ip=127.0.0.1",
            f"--port={port}",
            f"--IdentityProvider.token={token}",
            "--LabApp.news_url=",
            "--LabApp.extension_manager=readonly",
            f"--LabApp.workspaces_dir={directory}",
            "--LabApp.check_for_updates_class=jupyterlab.NeverCheckForUpdate",
        ]
        server = subprocess.Popen(
            [sys.executable, "-m", "jupyterlab", *options], cwd=directory, stderr=subprocess.DEVNULL
        )
        try:
            while server.poll() is None:
                with socket.socket() as probe:
                    if not probe.connect_ex(("127.0.0.1", port)):
                        break
                time.sleep(0.2)
            yield f"http://127.0.0.1:{port}/doc/tree/a.ipynb?token={token}"
        finally:
            server.terminate()
            server.wait()


def main():
    with start_jupyterlab() as url, sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=shutil.which("chromium"))
        page = browser.new_page(viewport={"width": 1400, "height": 850})
        page.set_default_timeout(30_000)
        page.goto(url)
        page.get_by_text("(ipykernel) | Idle").wait_for()
        page.locator(".jp-CodeCell .cm-content").first.click()
        start = time.perf_counter()
        page.keyboard.press("Control+Enter")
        image = page.locator("img.widget-image")
        image.wait_for()
        print(f"From running the cell to the first image: {time.perf_counter() - start:.1f} s\n")
        image.evaluate(INSTALL_TIMER_SCRIPT)
        rows = []
        for label in SLIDERS:
            track = page.locator(".widget-slider", has=page.get_by_text(label, exact=True)).locator(".noUi-base")
            times = []
            screenshots = set()
            width = track.bounding_box()["width"]
            for fraction in CLICK_FRACTIONS:
                track.click(position={"x": fraction * width, "y": 1}, force=True)
                times.append(page.wait_for_function("window.elapsed").json_value())
                screenshots.add(image.screenshot())
                page.wait_for_timeout(500)  # a slider ignores clicks while its handle is animating
            assert len(screenshots) == len(CLICK_FRACTIONS), f"moving {label} did not change the image"
            rows.append([label, f"{median(times):.0f}", f"{max(times):.0f}"])
        print_table(["Slider", "Median ms", "Slowest ms"], rows)
        if sys.argv[1:]:
            page.screenshot(path=sys.argv[1])


if __name__ == "__main__":
    main()
