"""Checks that hold for any page at any moment."""

from pathlib import Path

WIDE, NARROW = {"width": 1920, "height": 1080}, {"width": 390, "height": 844}
EVERY_VIEW = [(WIDE, "light"), (NARROW, "light"), (WIDE, "dark"), (NARROW, "dark")]
TWO_VIEWS = [(WIDE, "light"), (NARROW, "dark")]
AXE = Path(__file__).parent / "node_modules/axe-core/axe.min.js"

VIOLATIONS = """async () => (await axe.run({ resultTypes: ["violations"] })).violations
  .flatMap((rule) => rule.nodes.map((node) => `${rule.id}: ${node.html} ${node.failureSummary}`))"""

# Text that is tiny, or sticks out of its box or of the window.
BLEMISHES = """() => {
  const walker = document.createTreeWalker(document.body, NodeFilter.SHOW_TEXT);
  const found = document.documentElement.scrollWidth > innerWidth ? ["it scrolls sideways"] : [];
  while (walker.nextNode()) {
    const [text, parent] = [walker.currentNode, walker.currentNode.parentElement];
    if (!text.data.trim() || !parent.checkVisibility() || parent.closest("title")) continue;
    const range = document.createRange();
    range.selectNodeContents(text);
    const own = range.getBoundingClientRect();
    const box = parent.closest("td, li, p, #map, section, body").getBoundingClientRect();
    const size = parseFloat(getComputedStyle(parent).fontSize) * (parent.getScreenCTM?.().a ?? 1);
    if (size < 12) found.push(`${size} px: ${text.data}`);
    if (own.left < box.left - 1 || own.right > box.right + 1) found.push(`cut off: ${text.data}`);
  }
  const sideways = [...document.querySelectorAll("[tabindex]")]
    .filter((it) => it.scrollWidth > it.clientWidth + 1);
  return [...found, ...sideways.map((it) => `scrolls sideways: ${it.outerHTML.slice(0, 80)}`)];
}"""

# axe looks at the page over many turns, during which it must not be redrawn.
HOLD = """() => {
  const real = window.fetch;
  const released = new Promise((resolve) => { window.release = resolve; });
  released.then(() => { window.fetch = real; });
  window.fetch = (address) => released.then(() => real(address));
}"""
DRAWN = "() => new Promise((done) => requestAnimationFrame(() => requestAnimationFrame(done)))"


def inspect(page, stem, views):
    if not page.evaluate("'axe' in window"):
        page.evaluate(AXE.read_text())
    page.evaluate(HOLD)
    for size, scheme in views:
        page.emulate_media(color_scheme=scheme)
        page.set_viewport_size(size)
        page.evaluate(DRAWN)
        page.screenshot(path=f"{stem}-{size['width']}-{scheme}.png", full_page=True)
        faults = page.evaluate(BLEMISHES) + page.evaluate(VIOLATIONS)
        assert not faults, f"{stem.name} at {size['width']} px, {scheme}: {faults}"
    page.emulate_media(color_scheme="light")
    page.set_viewport_size(WIDE)
    page.evaluate(DRAWN)
    page.evaluate("release()")


def colour_of_slot(page, slot):
    return page.evaluate(
        """async (slot) => {
          const { Grid } = await import("/paint.js");
          const { x, y, width, height } = new Grid(cells).cell(slot);
          const at = [(x + width * 0.6) * cells.width, (y + height * 0.6) * cells.height];
          return [...cells.getContext("2d").getImageData(...at, 1, 1).data.slice(0, 3)];
        }""",
        slot,
    )


def is_red(colour):
    red, green, blue = colour
    return red > 190 and green < 80 and blue < 80
