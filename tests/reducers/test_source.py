"""Source stays exact, however it was read."""

import pytest

from ctxplan.reducers import Origin, classify, reduce

BLAND = "".join(f"entry number {n} here\n" for n in range(400))  # only its origin can say what this is
PYTHON = "".join(f"def step_{n}(value):\n    total = value + {n}\n    return total\n\n" for n in range(100))


@pytest.mark.parametrize(
    ("tool", "arguments"),
    [
        ("Read", "/home/me/My Project/app.py\n10\n200"),
        ("Read", "C:\\work\\app.cs"),
        ("read_file", "Makefile"),
        ("read", "package.json"),
        ("str_replace_editor", "view\n/repo/README.md"),
        ("mcp__github__get_file_contents", "octo\nshop\nsrc/app.ts"),
        ("bash", "cd /repo && cat setup.cfg"),
        ("bash", "cat requirements.txt 2>/dev/null"),
        ("bash", "cat LICENSE"),
        ("bash", "sed -n '1,200p' a.go; echo ---; head -50 b.go"),
        ("bash", "nl -ba src/log.rs | sed -n '10,90p'"),
        ("bash", "git show HEAD~2:src/app.py"),
        ("bash", 'for f in *.yml; do cat "$f"; done'),
        ("shell", "/bin/bash -lc 'cat config.toml'"),
        ("shell", '["bash", "-lc", "cat config.toml"]'),
        ("shell", '["cat","config.toml"]'),
        ("", "THOUGHT: I'll look.\n\n```bash\ntail -n 80 docs/guide.rst\n```"),
    ],
)
def test_a_file_read_by_path_is_code(tool, arguments):
    assert classify(BLAND, Origin(tool, arguments)) == "code"
    assert reduce(BLAND, Origin(tool, arguments), 100) is None


@pytest.mark.parametrize(
    ("tool", "arguments"),
    [
        ("Read", "/var/app/server.log"),
        ("Read", "/home/me/.agent/tool-results/a1.txt"),
        ("Read", "package-lock.json"),
        ("bash", "tail -500 build.log"),
        ("bash", "cat data.csv"),
        ("bash", "python app.py | tail -400"),
        ("bash", "cat app.py | python"),
        ("bash", "sed -i 's/a/b/g' app.py && ./app.py"),
        ("bash", "cat > app.py << 'EOF'\ncat other.py\nEOF\npython app.py"),
        ("", "I will not cat app.py again.\n```bash\npython app.py\n```"),
    ],
)
def test_logs_and_data_are_not_code(tool, arguments):
    assert classify(BLAND, Origin(tool, arguments)) == "log"


def test_a_large_data_file_is_not_configuration():
    text = "[" + '{"a": 1},' * 9000 + "{}]"
    assert classify(text, Origin("Read", "data.json")) == "json"


@pytest.mark.parametrize("prefix", ["", "{:6}\t", "{}→", "{}: ", "{}-", "src/app.py-{}-"])
def test_source_is_known_by_its_content(prefix):
    text = "\n".join(prefix.format(n) + line for n, line in enumerate(PYTHON.split("\n"), 1))
    assert classify(text, Origin("unknown", "")) == "code"


def test_a_traceback_is_not_source():
    frames = "".join(f'  File "app.py", line {n}, in step\n    return step(value)\n' for n in range(200))
    assert classify(f"Traceback (most recent call last):\n{frames}RecursionError: too deep", Origin()) == "log"
