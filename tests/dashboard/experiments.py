"""The box for keys gives the figures of `slotwise keyslot --file`."""

import subprocess
from pathlib import Path

from playwright.sync_api import expect

from .stage import PORT

ODD_KEYS = ["cart:{42}:é", "{}<b>bold</b>", "é{a{b}}", "two  spaces", "😀" * 3, "k" * 5000]
QUOTED_KEYS = [r'"\xff\x00 {a}\n"', r"'it\'s'", '"a" "b"', '""', "  indented ", '7) "x"', "8) y"]

DROP = """(bytes) => {
  const dataTransfer = new DataTransfer();
  dataTransfer.items.add(new File([new Uint8Array(bytes)], "keys.txt"));
  const options = { dataTransfer, bubbles: true, cancelable: true };
  document.getElementById("map").dispatchEvent(new DragEvent("drop", options));
}"""


def rows(page, table):
    script = "(rows) => rows.map((row) => [...row.cells].map((cell) => cell.innerText.trim()))"
    return page.locator(f"{table} tbody tr").evaluate_all(script)


def number(text):
    return int(text.replace(",", ""))


def keys(stage):
    stage.start("--shards 3")
    page = stage.page
    stage.open()
    page.fill("#typed", "\n".join(f"seat:{{film}}:{seat}" for seat in range(60)))
    stage.shows("#together", "60 keys in 1 slot. They can share a command.")
    page.keyboard.insert_text("\nelsewhere")
    stage.shows("#together", "61 keys in 2 slots. Together in one command they get CROSSSLOT.")

    lines = [*ODD_KEYS, *QUOTED_KEYS, *(f"user:{it}" for it in range(5000))]
    lines += [f"seat:{{film}}:{seat}" for seat in range(700)]
    path = stage.home / "keys.txt"
    path.write_bytes("\r\n\r\n".join(lines).encode("utf-16"))
    page.evaluate(DROP, list(path.read_bytes()))
    expected = stage.operate(f"keyslot --file {path}")
    stage.shows("#together", f"{expected['keys']:,} keys in {expected['slots_used']:,} slots")
    stage.shows("#growth", f"would take {expected['moving']:,} keys")
    stage.shows("#crowds", expected["warnings"][0])
    shares = [[number(row[at]) for at in (0, 1, 3)] for row in rows(page, "#shares")]
    assert shares == [[it["shard"], it["keys"], it["moving"]] for it in expected["shards"]]
    busiest = [[int(row[0].split()[0]), number(row[2])] for row in rows(page, "#busiest")]
    assert busiest == [[it["slot"], it["keys"]] for it in expected["busiest_slots"]]
    for key, (shown, slot, *_) in zip(ODD_KEYS, rows(page, "#keys"), strict=False):
        assert slot == stage.call(PORT, "CLUSTER KEYSLOT", key.encode())
        assert shown == (key if len(key) < 100 else f"{key[:100]}… (5,000 bytes)")
    expect(page.locator("#keys b")).to_have_count(0)

    with page.expect_download() as saving:
        page.click("#save-moving")
    saved = Path(saving.value.path())
    listed = stage.home / "listed.txt"
    listed.write_bytes(subprocess.check_output(stage.command(f"keyslot --file {path} --moving")))
    assert stage.operate(f"keyslot --file {saved}") == stage.operate(f"keyslot --file {listed}")
    page.check("[value=growth]")
    stage.inspect("spread")

    for name, contents, reason in [("a.csv", b"key,n", "is a table"), ("a", b"\xe9", "not UTF-8")]:
        page.set_input_files("#file", {"name": name, "mimeType": "", "buffer": contents})
        stage.shows("#together", reason)
        expect(page.locator("#spread")).to_be_hidden()
