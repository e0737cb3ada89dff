"""Web pages: the title, text, links and form fields, without markup, scripts or navigation."""

import re
from typing import TYPE_CHECKING

from ctxplan.reducers import log, prose
from ctxplan.reducers.sample import Sample
from ctxplan.reducers.sheet import Sheet

if TYPE_CHECKING:
    from selectolax.lexbor import LexborNode

_PAGE = re.compile(r"\n\s?<(?:!doctype html|html[ >])", re.IGNORECASE)
_MOST_TAGS = 15_000  # HTML's parsing rules take quadratic time on deep nesting
_UNSEEN = ["script", "style", "svg", "noscript", "template", "nav", "footer"]
_BLOCKS = "title,p,div,li,tr,br,pre,dt,dd,section,article,header,form,blockquote,h1,h2,h3,h4,h5,h6"
_BREAK = "\ue000"  # a private character, to tell the breaks between blocks from those in the source


def recognise(sample: Sample) -> bool:
    return bool(_PAGE.search(sample.text, 0, 1000)) and not sample.numbered


def shrink(sheet: Sheet) -> str:
    start = page.start() if (page := _PAGE.search("\n" + sheet.text)) else 0
    *parts, last = sheet.text[start:].split("<", _MOST_TAGS)
    cut = len(parts) == _MOST_TAGS
    text = _text("<".join(parts if cut else [*parts, last]))
    if len(text) < 40:
        return log.shrink(sheet)  # a page that scripts draw
    words = Sheet(f"{sheet.text[:start]}{text}", max(1, sheet.budget - 20), sheet.origin)
    words.counted = False
    marker = sheet.marker(0, len(sheet.lines), verb=f"are HTML; the text of {'their start' if cut else 'the page'}")
    return f"{marker}\n{prose.shrink(words)}"


def _text(source: str) -> str:
    from selectolax.lexbor import LexborHTMLParser

    tree = LexborHTMLParser(source.encode(errors="replace"))
    tree.strip_tags(_UNSEEN)
    for node in tree.css("a[href],input,select,textarea,td,th"):
        node.insert_after(_remark(node))
    for node in tree.css(_BLOCKS):
        tag = node.tag or ""
        node.insert_before(_BREAK + ("#" * int(tag[1]) + " " if tag[1:].isdigit() else ""))
        node.insert_after(_BREAK)
    blocks = (tree.root.text() if tree.root else "").split(_BREAK)
    return "\n".join(line for block in blocks if (line := " ".join(block.split())))


def _remark(node: "LexborNode") -> str:
    if node.tag in ("td", "th"):
        return " | "
    if node.tag == "a":
        target = node.attributes.get("href") or "#"
        return " " if target.startswith(("#", "javascript:", "data:")) else f" ({target}) "
    return f" [{node.tag} {node.attributes.get('name') or node.attributes.get('id') or ''}] "
