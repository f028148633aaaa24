"""Damage to the text formats, whose readers are the project's own. Set FUZZ_CASES for a longer run."""

import os
import random

import pytest

FILES = {
    "mtx": "%%MatrixMarket matrix coordinate real symmetric\n% note\n3 3 4\n1 1 2.5\n2 1 -1e-3\n2 2 4\n3 3 1D0\n",
    "mtx array": "%%MatrixMarket matrix array complex hermitian\n2 2\n1 0\n2 -1\n3 0\n",
    "table": ',a,b\nx,"1,000.5",2\ny,3,4e2\n',
    "table semicolons": "sep=;\n1,5;2\n3;4,25\n",
    "edges": "# graph\nsource,target,weight\na,b,1\nb,c,2.5\nc,a,1\n",
    "edges long": "".join(f"{at} {at + 1} 0.5\n" for at in range(220)),
    "gal": "0 3 map id\n1 1\n2\n2 2\n1 3\n3 1\n2\n",
    "gwt": "0 3 map id\n1 2 0.5\n2 1 0.5\n3 2 1\n",
}
SCRAPS = [
    *'\n\r\t ,;|"#%-+.e0\0\x1a\x85\xa0٣²',
    "",
    "nan",
    "inf",
    "1e999",
    "-1",
    "9" * 25,
    "9223372036854775807",
    "\ufeff",
]


def damaged(text, rng):
    for _ in range(rng.randint(1, 4)):
        at, lines = rng.randrange(len(text) + 1), text.splitlines(keepends=True) or [""]
        text = rng.choice(
            [
                text[:at] + rng.choice(SCRAPS) + text[at + rng.randint(0, 3) :],
                text[:at] + rng.choice(SCRAPS) + text[at + rng.randint(0, 3) :],
                text[:at],
                text[:at] + rng.choice(lines) + text[at:],
                "".join(line for line in lines if rng.random() > 1 / len(lines)),
            ]
        )
    return text.encode()


@pytest.mark.parametrize("name", FILES)
def test_a_damaged_file_is_read_or_refused_with_a_reason(server, name):
    rng, outcomes = random.Random(name), set()
    for _ in range(int(os.environ.get("FUZZ_CASES", 150))):
        content = damaged(FILES[name], rng)
        named = {"format": name.split()[0]} if name.startswith("edges") or rng.random() < 0.5 else {}
        response = server.post("/v1/matrices", content=content, params=named)
        assert response.status_code in (201, 413, 422), (content, response.text)
        outcomes.add(response.status_code)
        if response.status_code == 201:
            stored = {"kind": "stored", "id": response.json()["id"]}
            assert server.submit(stored).status_code in (200, 413, 422), content
            server.delete(f"/v1/matrices/{stored['id']}")
    assert {201, 422} <= outcomes
