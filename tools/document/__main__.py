"""Rewrites the generated parts of the manual, or with --check names those that are out of date."""

import argparse
import json
import re
import sys
from pathlib import Path

from . import references, speed

ROOT = Path(__file__).resolve().parents[2]
RESULTS = ROOT / "benchmarks" / "results" / "h100.json"


def with_sections(path: Path, sections: dict[str, str]) -> str:
    """A section lies between `<!-- its name -->` and `<!-- end -->`."""
    pattern = re.compile(r"(<!-- (\w+) -->\n).*?(<!-- end -->)", re.DOTALL)
    return pattern.sub(
        lambda found: f"{found[1]}\n{sections[found[2]]}\n{found[3]}", path.read_text(encoding="utf-8")
    )


def pages() -> dict[Path, str]:
    docs = ROOT / "docs"
    results = json.loads(RESULTS.read_text(encoding="utf-8"))
    return {
        docs / "dialects.md": references.dialects(ROOT),
        docs / "passes.md": references.passes(ROOT),
        docs / "performance.svg": speed.chart(results),
        docs / "performance.md": with_sections(docs / "performance.md", speed.tables(results)),
    }


def main() -> int:
    parser = argparse.ArgumentParser(prog="python -m tools.document", description=__doc__)
    parser.add_argument("--check", action="store_true", help="write nothing")
    check = parser.parse_args().check
    stale = {
        path: text
        for path, text in pages().items()
        if not path.exists() or path.read_text(encoding="utf-8") != text
    }
    for path, text in stale.items():
        print(
            path.relative_to(ROOT), "is out of date; run python -m tools.document" if check else "is written"
        )
        if not check:
            path.write_text(text, encoding="utf-8")
    return int(check and bool(stale))


if __name__ == "__main__":
    sys.exit(main())
