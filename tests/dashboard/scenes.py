"""Clusters of three sizes, healthy and not."""

import itertools
import math
import subprocess
from signal import SIGCONT, SIGKILL, SIGSTOP

from playwright.sync_api import expect

from scripts.harness.resp import Connection

from .looks import NARROW, TWO_VIEWS, WIDE, colour_of_slot, is_red
from .stage import PORT, ROUTER_PORT, wait_until

HOSTILE = b"<img src=x onerror='pwned=1'>\"\r\nforged"


def one_shard(stage):
    """The page is first opened while every coordinator is dead."""
    stop = stage.start("--shards 1 --restart-after never")
    stage.call(ROUTER_PORT, "MSET a 1 b 2 c 3")
    for member in (1, 2, 3):
        stage.signal(f"coordinator-{member}", SIGKILL)
    stage.open()
    stage.agrees_with_status("Serving, but no coordinator leads", "no-leader", "coordinator-down")
    stage.shows("#totals", "keys3")
    stage.shows("#shards .pill", "serving")
    stage.inspect("no-leader")

    stage.page.route("**/state.json", lambda route: route.fulfill(status=401))
    stage.shows("#verdict", "password is no longer accepted")
    stage.page.unroute("**/state.json")
    stop()
    stage.shows("#verdict", "lost its server. What follows is out of date")
    stage.inspect("lost", TWO_VIEWS)


def three_shards(stage):
    stage.start("-- --enable-debug-command yes --availability-zone east")
    stage.open()
    stage.agrees_with_status("All shards serving")
    stage.shows("#findings", "No findings")
    stage.call(stage.ports(1)[0], "DEBUG POPULATE 300 {b} 1000")
    stage.shows("#totals", "keys300")
    list_everything(stage)
    stage.inspect("healthy")
    use_keyboard_and_finger(stage)
    move_slots(stage)
    show_load(stage)
    fall_ill(stage)


def list_everything(stage):
    router = Connection(ROUTER_PORT)
    router.pipeline([[b"SELECT", b"3"], [b"SET", b"job", b"1"]])
    stage.shows("#databases", "3on shard")
    router.call("FLUSHDB")
    router.close()
    stage.shows("#hosts", "127.0.0.1 east3 of 6")
    stage.shows("#companions", f"Router 127.0.0.1:{ROUTER_PORT}")
    stage.shows("#companions", "No backup is recorded")
    stage.operate(f"backup {stage.home}/<b>monday\a\u202e")
    stage.shows("#companions", r"<b>monday\u{7}\u{202e}")
    assert stage.operate("status")["last_backup"]["keys"] == 300


def use_keyboard_and_finger(stage):
    page = stage.page
    page.keyboard.press("Tab")
    page.keyboard.press("ArrowRight")
    stage.shows("#map-key", "The warmer a slot")
    page.keyboard.press("ArrowLeft")
    page.keyboard.press("Tab")
    for key, text in [
        ("ArrowRight", "slot 16 · shard 1"),
        ("ArrowDown", "slot 17 · shard 1"),
        ("PageDown", "slot 5461 · shard 2"),
        ("End", "slot 16383 · shard 3"),
    ]:
        page.keyboard.press(key)
        stage.shows("#pointed", text)
        assert text in page.get_attribute("#map", "aria-valuetext")
    page.set_viewport_size(NARROW)
    page.tap("#map")
    stage.shows("#pointed", "shard 2")
    page.set_viewport_size(WIDE)
    page.focus("#typed")


def move_slots(stage):
    page = stage.page
    first, second = (colour_of_slot(page, slot) for slot in (1025, 9025))
    assert first != second and colour_of_slot(page, 3201) == first
    reshard = f"reshard --slots 3000-3999 --to 127.0.0.1:{stage.ports(2)[0]}"
    # Too slow to end before the page has shown it.
    stage.operate(f"{reshard} --rate 1kb --no-wait")
    stage.shows("#moves", "Shard 1 → 2slots 3000–3999")
    stage.shows("#labels", "1 → 2")
    stage.inspect("moving", TWO_VIEWS)
    stage.operate("reshard --cancel")
    stage.shows("#events", "reshard stopped")
    stage.operate(reshard)
    stage.shows("#shards", "0–2999, 4000–5460")
    wait_until("the new colour", lambda: colour_of_slot(page, 3201) == second)


def show_load(stage):
    page, router = stage.page, Connection(ROUTER_PORT)
    page.check("[value=load]")
    slot = stage.call(PORT, "CLUSTER KEYSLOT", HOSTILE)

    def is_shown():
        for _ in range(5):
            router.pipeline([[b"STRLEN", HOSTILE]] * 2000)
        is_named = "<img src=x onerror=" in page.text_content("#findings")
        return is_named and f"busiest: slot {slot}" in page.text_content("#pointed")

    wait_until("the hot key", is_shown, pause=0)
    router.close()
    stage.inspect("load", TWO_VIEWS)
    assert page.evaluate("!document.querySelector('img, code b') && !window.pwned")
    page.check("[value=shards]")


def fall_ill(stage):
    page = stage.page
    primary, replica = stage.ports(1)
    stage.signal(primary, SIGSTOP)
    stage.shows("#events", f"{replica} became primary")
    stage.agrees_with_status(f"{primary} is down", "node-down", "no-replica-in-sync")
    stage.shows("#shards section", "cannot fail over")
    stage.inspect("node-down", TWO_VIEWS)

    stage.signal(replica, SIGSTOP)
    stage.agrees_with_status("Shard 1 is down", "shard-down", "node-down", "no-replica-in-sync")
    stage.shows("#totals", "keys≥")
    wait_until("red slots", lambda: is_red(colour_of_slot(page, 1025)))
    stage.inspect("shard-down", TWO_VIEWS)
    for port in (primary, replica):
        stage.signal(port, SIGCONT)
    stage.agrees_with_status("All shards serving")

    third = stage.ports(3)[0]
    stage.call(third, "CONFIG SET min-replicas-to-write 5")
    stage.agrees_with_status("Shard 3 refuses writes", "writes-refused")
    stage.shows("#shards section:nth-child(3) .pill.bad", "refusing writes")
    stage.inspect("refusing", TWO_VIEWS)
    stage.call(third, "CONFIG SET min-replicas-to-write 0")

    stage.call(third, "CLUSTER DELSLOTSRANGE 15000 15999")
    stage.agrees_with_status("Some slots have no owner", "unowned-slots")
    wait_until("red slots", lambda: is_red(colour_of_slot(page, 15500)))
    stage.inspect("unowned", TWO_VIEWS)
    stage.call(third, "CLUSTER ADDSLOTSRANGE 15000 15999")

    stage.signal("coordinator-1", SIGSTOP)
    stage.agrees_with_status("Serving, but a coordinator is missing", "coordinator-down")
    stage.signal("coordinator-1", SIGCONT)
    stage.operate("scale --shards 4")
    stage.agrees_with_status("Serving, but the cluster lacks its shape", "shape-unmet")
    stage.inspect("shape-unmet", TWO_VIEWS)


def copies(stage):
    """A standby with an archive, until both copies stall."""
    stage.start("--shards 1")
    stage.open()
    stage.operate("config set standby yes")
    expect(stage.page.locator("#standby")).to_be_visible()
    assert stage.operate("status")["is_standby"]
    stage.agrees_with_status("Serving, but a follower has stalled", "follower-stalled")
    source = f"--port {PORT + 50} --dir {stage.home} --save".split()
    server = stage.launch([stage.binary, "node", *source, ""])
    ask = [stage.binary, "doctor", "--cluster", f"127.0.0.1:{PORT + 50}", "--window", "100ms"]
    wait_until("the source", lambda: subprocess.run(ask, capture_output=True).returncode != 1)
    follow = f"import --follow 127.0.0.1:{PORT + 50} --state-dir {stage.home}"
    follower = stage.launch(stage.command(follow))
    archive = stage.launch(stage.command(f"archive {stage.home}/archive"))
    for kind in ("Following", "Archive in"):
        stage.shows(f"#companions li:has-text('{kind}')", "behind")
    stage.agrees_with_status("All shards serving")

    server.kill()
    stage.agrees_with_status("Serving, but a follower has stalled", "follower-stalled")
    follower.kill()
    archive.kill()
    for kind in ("Following", "Archive in"):
        stage.shows(f"#companions li:has-text('{kind}')", "silent for")
    stage.agrees_with_status("has stalled", "archive-stalled", "follower-stalled")
    stage.inspect("stalled", TWO_VIEWS)
    # A stalled copy does not fail the check, and `operate` demands an exit status of 0.
    stage.operate("status --check")

    stage.operate("config set standby no")
    expect(stage.page.locator("#standby")).to_be_hidden()
    stage.agrees_with_status("Serving, but an archive has stalled", "archive-stalled")


LABELS = """[...labels.children].map((it) =>
  ({ text: it.textContent, ...it.getBoundingClientRect().toJSON() }))"""


def overlap(one, other):
    sides = (("left", "right"), ("top", "bottom"))
    return all(one[low] < other[high] and other[low] < one[high] for low, high in sides)


def fifty_shards(stage):
    stage.start("--shards 50 --replicas 0 --failure-timeout 30s -- --enable-debug-command yes")
    page = stage.page
    stage.open()
    stage.shows("#verdict", "Serving, but 50 shards cannot fail over")
    expect(page.locator("#shards section")).to_have_count(50)
    expect(page.locator("#legend label")).to_have_count(51)
    colours = [colour_of_slot(page, (2 * index + 1) * 16384 // 100) for index in range(50)]
    assert len(set(map(tuple, colours))) == 50 and not any(map(is_red, colours))
    assert min(math.dist(*pair) for pair in itertools.pairwise(colours)) > 60
    for size in (NARROW, WIDE):
        page.set_viewport_size(size)
        expect(page.locator("#axis span")).to_have_count(8 if size == NARROW else 4)
        labels = page.evaluate(LABELS)
        assert {it["text"].split()[-1] for it in labels} == {str(it) for it in range(1, 51)}
        assert not any(overlap(*pair) for pair in itertools.combinations(labels, 2))

    stage.call(PORT, "DEBUG POPULATE 300 {06S} 1000")
    stage.operate(f"reshard --slots 0-199 --to 127.0.0.1:{PORT + 8} --rate 1kb --no-wait")
    stage.shows("#labels", "1 → 9")
    page.check("#legend [value='1']")
    stage.inspect("moving", TWO_VIEWS)
    stage.operate("reshard --cancel")
