"""Fills the marked blocks of the manual and the README from the stored runs."""

import re

import pandas as pd

from benchmarks.fingerprint import ROOT

DOCS = ROOT / "docs"
TABLE_PAGES = sorted((DOCS / "benchmarks").glob("*.md"))
PAGES = [*TABLE_PAGES, DOCS / "benchmarks.md", ROOT / "README.md"]  # the last two have headlines
BLOCK = re.compile(r"<!-- (benchmark|headline): (\S+) -->\n((?:(?!<!--).)*)<!-- end -->", re.DOTALL)
EARLIER, UNMEASURED = "*Measured on earlier code.*", "*Not yet measured.*"


def markdown(frame):
    if any(frame.index.names):
        frame = frame.reset_index()
    else:
        frame = frame.reset_index(names=[" " * at for at in range(frame.index.nlevels)])

    def line(cells):
        texts = ("" if pd.isna(cell) else str(cell).replace("|", r"\|") for cell in cells)
        return f"| {' | '.join(texts)} |"

    rule = "|---" * frame.shape[1] + "|"
    return "\n".join([line(frame.columns), rule, *map(line, frame.itertuples(index=False))])


def tables_text(name, summary):
    counts = " or ".join(map(str, sorted(summary.seed_counts)))
    texts = [f"`{name}`, {counts} seed{'s' * (counts != '1')}." if counts else f"`{name}`."]
    for title, part in summary.parts.items():
        if isinstance(part, pd.DataFrame):
            texts.append(f"{title}:\n\n{markdown(part)}")
        elif hasattr(part, "savefig"):
            texts.append(f"![{title}](../images/{name}.png)")
    return "\n\n".join(texts)


def save_figure(name, summary):
    for part in summary.parts.values():
        if hasattr(part, "savefig"):
            part.savefig(DOCS / "images" / f"{name}.png", dpi=90)


def filled(page, summaries, stale):
    """The page with its blocks as the summaries give them. One with no summary keeps its text."""

    def block(match):
        kind, name, text = match[1], match[2], match[3].replace(EARLIER, "").strip()
        if summary := summaries.get(name):
            is_table = kind == "benchmark"
            text = tables_text(name, summary) if is_table else summary.parts.get("headline", "")
        if text in ("", UNMEASURED):
            text = UNMEASURED
        elif name in stale:
            text = f"{text}\n{EARLIER}" if kind == "headline" else f"{EARLIER} {text}"
        return f"<!-- {kind}: {name} -->\n{text}\n\n<!-- end -->"

    return BLOCK.sub(block, page)


def blocks(pages):
    """The kind and the name of each."""
    return [found[:2] for page in pages for found in BLOCK.findall(page.read_text("utf-8"))]


def misplaced(names, summaries):
    """Complaints about benchmarks without one block, and blocks that nothing fills."""
    tables, everywhere = blocks(TABLE_PAGES), blocks(PAGES)
    complaints = [
        f"docs/benchmarks/ needs one block `<!-- benchmark: {name} -->`, closed by `<!-- end -->`"
        for name in names
        if not tables.count(("benchmark", name)) == everywhere.count(("benchmark", name)) == 1
    ]
    for kind, name in dict.fromkeys(everywhere):
        if name not in names:
            complaints.append(f"there is a block, but no benchmark, {name}")
        elif kind == "headline" and name in summaries and "headline" not in summaries[name].parts:
            complaints.append(f"there is a block for a headline, but {name} gives none")
    return complaints
