"""The long campaign picks up where it stopped."""

import subprocess
import sys

from harness import ROOT


def test_it_resumes_after_an_interruption(tmp_path):
    journal = tmp_path / "journal.jsonl"

    def campaign(count):
        options = ["2", str(count), "--batch=1", "--programs-only", f"--journal={journal}"]
        command = [sys.executable, "-m", "tools.fuzz.campaign", *options]
        return subprocess.run(command, cwd=ROOT, capture_output=True, text=True, check=True).stdout

    assert "2:3" in campaign(1)
    journal.write_text(journal.read_text() + '\n{"step": ["python", "-m", "tools.fu')
    resumed = campaign(2)
    assert "2:3" not in resumed
    assert "3:4" in resumed
    assert resumed.endswith("agrees 2\n")
