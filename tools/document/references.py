"""The references of the dialects and the passes, from TableGen's records."""

import json
import subprocess
import textwrap
from pathlib import Path
from typing import Any

Record = dict[str, Any]
NOTICE = "<!-- Generated from {} by `python -m tools.document`. -->"


class Records:
    def __init__(self, root: Path, *files: str) -> None:
        """`files` are in the order of their records; the last includes the others."""
        headers = subprocess.check_output(["llvm-config-22", "--includedir"], text=True).strip()
        command = ["llvm-tblgen-22", "--dump-json", "-I", headers, "-I", str(root), str(root / files[-1])]
        self._all: Record = json.loads(subprocess.check_output(command))
        self._files = [Path(file).name for file in files]

    def of(self, kind: str) -> list[Record]:
        """In the order in which they are written."""

        def place(record: Record) -> tuple[int, int]:
            file, line = record["!locs"][0].split(":")
            return self._files.index(file), int(line)

        found = [self._all[name] for name in self._all["!instanceof"].get(kind, [])]
        return sorted(
            (record for record in found if record["!locs"][0].split(":")[0] in self._files), key=place
        )

    def is_attribute(self, argument: Record) -> bool:
        return "Attr" in self._all[argument["def"]]["!superclasses"]


def paragraph(text: str | None) -> str:
    return textwrap.dedent(text or "").strip()


def cell(text: str | None) -> str:
    return " ".join((text or "").split())


def described(record: Record) -> str:
    summary = cell(record["summary"]).rstrip(".")
    return f"{summary}. {cell(record['description'])}".strip()


def operation(records: Records, dialect: str, op: Record) -> str:
    def names(attributes: bool) -> str:
        return ", ".join(
            name for value, name in op["arguments"]["args"] if records.is_attribute(value) == attributes
        )

    return f"| `{dialect}.{op['opName']}` | {names(False)} | {names(True)} | {described(op)} |"


def dialect_section(records: Records) -> list[str]:
    (dialect,) = records.of("Dialect")
    name = dialect["name"]
    kinds = [("!", record) for record in records.of("TypeDef")] + [
        ("#", record) for record in records.of("AttrDef")
    ]
    return [
        f"## `{name}`\n\n{dialect['summary']}.\n\n{paragraph(dialect['description'])}\n",
        "| Type or attribute | Is |\n|---|---|",
        *(f"| `{sign}{name}.{record['mnemonic']}` | {described(record)} |" for sign, record in kinds),
        "\n| Op | Operands | Attributes | Does |\n|---|---|---|---|",
        *(operation(records, name, op) for op in records.of("Op")),
        "",
    ]


def dialects(root: Path) -> str:
    tile = [f"dialects/tile/{name}.td" for name in ("Base", "ProgramOps", "BufferOps", "ScheduleOps", "Tile")]
    sections = dialect_section(Records(root, *tile)) + dialect_section(Records(root, "dialects/simt/Simt.td"))
    return "\n".join([f"# Dialects\n\n{NOTICE.format('dialects/*/*.td')}\n", *sections])


def passes(root: Path) -> str:
    records = Records(root, "passes/Passes.td")
    introduction = "They run in this order; `tlc-opt --NAME` runs one."
    lines = [f"# Passes\n\n{NOTICE.format('passes/Passes.td')}\n\n{introduction}\n"]
    for group in records.of("Group"):
        own = [record for record in records.of("Pass") if record["group"]["def"] == group["!name"]]
        lines += [f"## {group['!name']}\n\n{paragraph(group['summary'])}\n\n| Pass | Does |\n|---|---|"]
        lines += [*(f"| `{record['name']}` | {cell(record['description'])} |" for record in own), ""]
    return "\n".join(lines)
