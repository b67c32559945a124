"""A drill's report says what was done, what it cost and whether that is a pass."""

import subprocess
import tempfile
from datetime import UTC, datetime
from pathlib import Path


def report(stage):
    path = Path(stage.enter_context(tempfile.TemporaryDirectory())) / "report.html"
    years = [datetime.now(UTC).year]
    drill = [stage.binary, "drill", "lagging-replica", "--rate", "100", "--report", path]
    subprocess.run(drill, check=True, stdout=subprocess.DEVNULL)
    years.append(datetime.now(UTC).year)
    stage.page.goto(path.as_uri())
    stage.shows("main", "Hold back a primary's replication stream, then lose the primary")
    assert any(f"Run at {year}-" in stage.page.text_content("main") for year in years)
    stage.shows("main", "by Slotwise 0.")
    stage.shows(".verdict.lossy", "Passed, with lost writes. The longest wait for a write was")
    stage.shows(".verdict", "--durability replicated prevents it")
    stage.shows(".legend", "acknowledged, then lost")
    assert stage.page.locator("path.loss").count() >= 2
    stage.inspect("lossy")
