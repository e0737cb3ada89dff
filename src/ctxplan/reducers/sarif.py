"""SARIF reports: counts by level and rule, then one line for each finding, the most severe first."""

from collections import Counter, defaultdict
from typing import Any

from ctxplan.core.tokens import estimate
from ctxplan.reducers import outline
from ctxplan.reducers.sample import Sample
from ctxplan.reducers.sheet import Sheet, in_turns
from ctxplan.reducers.wrappers import parse_json

_ORDER = {"error": 0, "warning": 1, "note": 2}


def recognise(sample: Sample) -> bool:
    text = sample.text
    return outline.recognise(sample) and '"runs"' in text and ("sarif" in text or '"driver"' in text)


def shrink(sheet: Sheet) -> str:
    runs = _list(parse_json(sheet.text), "runs")
    findings = [finding for run in runs for finding in _findings(run)]
    if not findings:
        return outline.shrink(sheet)
    findings.sort(key=lambda finding: _ORDER.get(finding[0], 3))
    rules = defaultdict(list)
    for index, (level, rule, _) in enumerate(findings):
        rules[f"{level} {rule}"].append(index)
    levels = Counter(level for level, _, _ in findings).most_common(6)
    lines = [
        sheet.marker(0, len(sheet.lines), verb="are SARIF, summarised"),
        *(line for run in runs[:5] for line in _about(run)),
        f"{len(findings)} results: " + ", ".join(f"{count} {level}" for level, count in levels),
        "By rule: " + ", ".join(f"{rule} ({len(found)})" for rule, found in [*rules.items()][: sheet.budget // 40]),
    ]
    spent = estimate("\n".join(lines))
    kept: list[int] = []
    for index in sorted(in_turns(rules.values()), key=lambda index: findings[index][0] != "error"):
        spent += estimate(" ".join(findings[index])) + 1
        if spent > sheet.budget and kept:
            break
        kept.append(index)
    lines += [" ".join(findings[index]) for index in sorted(kept)]
    rest = len(findings) - len(kept)
    return "\n".join([*lines, f"[… {rest} more results omitted]"] if rest else lines)


def _about(run: Any) -> list[str]:
    failed = any(_at(invocation, "executionSuccessful") is False for invocation in _list(run, "invocations"))
    return [f"Tool: {_text(_at(run, 'tool', 'driver', 'name'))}" + (", executionSuccessful: false" if failed else "")]


def _findings(run: Any) -> list[tuple[str, str, str]]:
    """Level, rule, and place with message. A result without a level takes its rule's, as the format says."""
    rules = _list(run, "tool", "driver", "rules")
    defaults = {_text(_at(rule, "id")): _at(rule, "defaultConfiguration", "level") for rule in rules}
    findings = []
    for result in _list(run, "results"):
        rule = _text(_at(result, "ruleId") or _at(result, "rule", "id"))
        implied = (defaults.get(rule) or "warning") if _at(result, "kind") in (None, "fail") else "none"
        place = _at(next(iter(_list(result, "locations")), None), "physicalLocation")
        where = f"{_text(_at(place, 'artifactLocation', 'uri'))}:{_text(_at(place, 'region', 'startLine'))}"
        message = _text(_at(result, "message", "text"))
        findings.append((_text(_at(result, "level") or implied), rule, f"{where} {message}"))
    return findings


def _at(value: Any, *keys: str) -> Any:
    for key in keys:
        value = value.get(key) if isinstance(value, dict) else None
    return value


def _list(value: Any, *keys: str) -> list[Any]:
    found = _at(value, *keys)
    return found if isinstance(found, list) else []


def _text(value: Any) -> str:
    text = "?" if value is None else str(value).replace("\n", " ")
    return text if len(text) <= 240 else text[:240] + "…"
