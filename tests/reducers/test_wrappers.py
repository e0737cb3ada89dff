import json

import pytest

from ctxplan.reducers import Origin, outcome, readable, reduce

LOG = "".join(f'step {n} said "fine"\n' for n in range(600)) + "ValueError: no rate"


def rendered(text):
    return reduce(text, Origin(), 300).render('See "ctx_a".')


def test_a_json_wrapper_stays_valid_and_keeps_its_fields():
    text = json.dumps({"returncode": 2, "output": LOG, "seconds": 1.5})
    shown = json.loads(rendered(text))
    assert readable(text) == LOG
    assert shown.pop("output").endswith('ValueError: no rate\nSee "ctx_a".')
    assert shown == {"returncode": 2, "seconds": 1.5}


def test_a_head_and_tail_are_read_as_one_text_with_the_cut_shown():
    text = json.dumps({"output_head": LOG, "output_tail": LOG, "elided_chars": 9})
    shown = json.loads(rendered(text))
    assert readable(text) == f"{LOG}\n[output_tail]\n{LOG}"
    assert "\n[output_tail]\n" in shown["output_head"]
    assert shown["elided_chars"] == 9


def test_an_mcp_result_keeps_its_error_flag():
    shown = json.loads(rendered(json.dumps({"content": [{"type": "text", "text": LOG}], "isError": True})))
    assert shown["isError"] is True
    assert "omitted]" in shown["content"][0]["text"]


@pytest.mark.parametrize(
    ("before", "after", "status"),
    [
        ("<returncode>1</returncode>\n<output>\n", "\n</output>", "<returncode>1</returncode>"),
        ("Wall time: 1.0 seconds\nProcess exited with code 2\nOutput:\n", "", "exited with code 2"),
        ("Exit code 3\n", "\n<system-reminder>\nMind the plan.\n</system-reminder>", "Exit code 3"),
        ("", "\n[Current working directory: /app]\n[Command finished with exit code 4]", "exit code 4"),
    ],
)
def test_a_wrapper_of_lines_surrounds_the_preview(before, after, status):
    text = before + LOG + after
    assert readable(text) == text
    assert rendered(text).startswith(before + "step 0")
    assert rendered(text).endswith('See "ctx_a".' + after)
    assert outcome(text) == f"{status}; ValueError: no rate"


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("....\n===== 4 passed in 0.1s =====", "4 passed in 0.1s"),
        ("Ran 4 tests in 0.1s\n\nOK", "Ran 4 tests in 0.1s; OK"),
        ("FAIL\tshop/cart\t0.2s\nok  \tshop/user\t0.1s", "FAIL\tshop/cart\t0.2s"),
        ('{"returncode": 127, "output": ""}', '"returncode":127'),
        ('{"returncode": 0, "output": "built"}', ""),
        ("Done. PASS=20 ERROR=0", ""),
        ("OK", ""),
        ("the docs say exit code 3 means retry", ""),
        ("try:\n    run()\nexcept KeyError:\n    pass", ""),
        ("a.py:3:    log('ERROR here')\nb.py:9:    log('ERROR there')", ""),
        ("error: " + "x" * 500, "error: " + "x" * 152 + "…"),
    ],
)
def test_outcome_quotes_and_never_invents(text, expected):
    assert outcome(text) == expected
