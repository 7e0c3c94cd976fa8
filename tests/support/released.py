"""What earlier releases stored. `tests/fixtures/make.py` wrote it."""

from pathlib import Path

FORMAT_1 = Path(__file__).parents[1] / "fixtures/format-1"
FORMAT_2 = FORMAT_1.with_name("format-2")
