import base64
import hashlib
import json
import struct

import pytest

from ctxplan.core.images import PAGE_TOKENS, TYPICAL_PAGES, document_tokens, image_tokens
from ctxplan.core.tokens import estimate

NOISE = b"".join(hashlib.sha256(bytes([n])).digest() for n in range(40))
SAMPLES = {
    "python": '''def merge(left: list[int], right: list[int]) -> list[int]:
    """Merge two sorted lists into one."""
    merged = []
    while left and right:
        smaller = left if left[0] <= right[0] else right
        merged.append(smaller.pop(0))
    return merged + left + right


class Account:
    def withdraw(self, amount):
        if amount > self.balance:
            raise InsufficientFunds(f"cannot withdraw {amount} from {self.name}")
        self.balance -= amount
''',
    "go": """func (s *Server) handleUpload(w http.ResponseWriter, r *http.Request) {
\tbody, err := io.ReadAll(r.Body)
\tif err != nil {
\t\thttp.Error(w, "could not read the body", http.StatusBadRequest)
\t\treturn
\t}
\tif err := s.store.Put(r.Context(), r.URL.Path, body); err != nil {
\t\tlog.Printf("upload failed: %v", err)
\t}
}
""",
    "log": "".join(
        f"2026-03-{n + 1:02}T10:{n * 2:02}:17Z INFO worker-{n % 4} GET /api/orders/{n * 7919} status=200 took {n}ms\n"
        for n in range(25)
    ),
    "prose": "The harbour was quiet when the ferry came in, and the few passengers who had stayed awake gathered their "
    "bags without speaking. Nobody had told them that the road north was closed, so they waited for an hour beside "
    "the empty ticket office before a farmer offered to take them as far as the next village.",
    "json": json.dumps([{"id": n * 37, "name": f"item {n}", "active": n % 2 == 0, "tags": ["new"]} for n in range(20)]),
    "base64": base64.b64encode(NOISE).decode(),
    "hex": NOISE.hex(),
    "chinese": "渡轮进港的时候，码头上非常安静。几位还醒着的乘客默默地收拾行李。没有人告诉他们北边的公路已经封闭，"
    "所以他们在空荡荡的售票处旁边等了一个小时，后来一位农民主动提出把他们送到下一个村子。",
    "japanese": "フェリーが着いたとき、港は静かだった。起きていた数人の乗客は、黙って荷物をまとめた。"
    "北へ向かう道路が閉鎖されていることを誰も知らなかったので、彼らは切符売り場の横で一時間待った。",
    "korean": "여객선이 들어왔을 때 항구는 조용했다. 깨어 있던 몇 명의 승객은 말없이 짐을 챙겼다. "
    "북쪽 도로가 폐쇄되었다는 사실을 아무도 알려 주지 않아서 그들은 매표소 옆에서 한 시간을 기다렸다.",
    "russian": "Когда паром вошёл в гавань, было тихо, и несколько пассажиров молча собрали свои вещи. Никто не "
    "предупредил их, что дорога на север закрыта, поэтому они целый час ждали возле пустой кассы.",
}
# Counted with the o200k_base tokenizer.
O200K = {
    "python": 109,
    "go": 90,
    "log": 799,
    "prose": 60,
    "json": 521,
    "base64": 1174,
    "hex": 1460,
    "chinese": 74,
    "japanese": 72,
    "korean": 67,
    "russian": 53,
}
OTHER_LANGUAGES = {"chinese", "japanese", "korean", "russian"}


@pytest.mark.parametrize("name", SAMPLES)
def test_estimate_is_within_its_tolerance(name):
    assert estimate(SAMPLES[name]) == pytest.approx(O200K[name], rel=0.25 if name in OTHER_LANGUAGES else 0.15)


def test_only_empty_text_is_free():
    assert estimate("") == 0
    assert all(estimate(text) > 0 for text in ("a", " ", "\0", "\ud800"))


def test_estimates_add_up():
    assert estimate(SAMPLES["log"] * 200) == pytest.approx(200 * estimate(SAMPLES["log"]), rel=0.005)


def png(width, height):
    return b"\x89PNG\r\n\x1a\n" + struct.pack(">I4sII5B", 13, b"IHDR", width, height, 8, 2, 0, 0, 0)


def jpeg(width, height):
    comment = b"\xff\xfe" + struct.pack(">H", 30_002) + bytes(30_000)
    return b"\xff\xd8" + comment + b"\xff\xc0" + struct.pack(">HBHHB", 17, 8, height, width, 3)


def gif(width, height):
    return b"GIF89a" + struct.pack("<HH", width, height)


def webp(width, height):
    size = (width - 1).to_bytes(3, "little") + (height - 1).to_bytes(3, "little")
    return b"RIFF" + struct.pack("<I", 9000) + b"WEBPVP8X" + struct.pack("<II", 10, 0) + size


def encoded(header):
    return base64.b64encode(header + bytes(9000)).decode()


@pytest.mark.parametrize("header", [png, jpeg, gif, webp])
def test_an_image_costs_its_patches(header):
    data = encoded(header(1000, 500))
    assert image_tokens(data, "anthropic") == 36 * 18
    assert image_tokens(f"data:image/png;base64,{data}", "openai") == 615  # 32 * 16 * 1.2
    assert image_tokens(data, "gemini") == 2 * 258


def test_a_huge_image_is_scaled_down():
    assert image_tokens(encoded(png(9000, 9000)), "anthropic") == 4784
    assert image_tokens(encoded(png(9000, 9000)), "openai") == 3000
    assert image_tokens(encoded(png(90_000, 1)), "anthropic") == 92


@pytest.mark.parametrize("data", [None, "", "https://example.com/a.png", "not base64 é!", encoded(png(0, 0))[:999]])
def test_an_unreadable_image_counts_as_a_screenshot(data):
    assert image_tokens(data, "anthropic") == 46 * 29


def test_a_document_costs_its_pages():
    pdf = b"%PDF-1.4\n" + bytes(500_000) + b"2 0 obj << /Type /Pages /Kids [3 0 R] /Count 3 >> endobj"
    assert document_tokens(base64.b64encode(pdf).decode()) == 3 * PAGE_TOKENS
    assert document_tokens(base64.b64encode(pdf[:490_000]).decode()) == 10 * PAGE_TOKENS
    assert document_tokens(None) == TYPICAL_PAGES * PAGE_TOKENS
