"""scripts/figures.py, on a scratch copy of what it writes. The results here are made up."""

import json
import shutil
import subprocess
import sys
import tempfile
import unittest
from pathlib import Path

ROOT = Path(__file__).resolve().parents[2]
WRITTEN = ["docs/reference/benchmarks.md", "docs/reference/benchmarks.svg", "README.md"]


def result(name, ours, baseline, unit, device="NVIDIA H200", **more):
    ratio = baseline and ours / baseline
    fields = dict(name=name, ours=ours, baseline=baseline, unit=unit, ratio=ratio, device=device)
    return json.dumps(fields | more)


def texts(root):
    return [(root / name).read_text(encoding="utf-8") for name in WRITTEN]


class Figures(unittest.TestCase):
    def write(self, *files):
        """Returns the exit status, and then the page, the chart and the README."""
        with tempfile.TemporaryDirectory() as directory:
            root = Path(directory)
            for name in [*WRITTEN, "scripts/figures.py", "scripts/chart.py"]:
                (root / name).parent.mkdir(parents=True, exist_ok=True)
                shutil.copyfile(ROOT / name, root / name)
            command = [sys.executable, root / "scripts/figures.py"]
            for number, lines in enumerate(files):
                command.append(root / f"{number}.json")
                command[-1].write_text("\n".join(lines))
            done = subprocess.run(command, capture_output=True, check=False)
            return [done.returncode, *texts(root)]

    def test_the_chart_and_the_readme_follow_the_tables(self):
        self.assertTrue(self.write() == [0, *texts(ROOT)], "run python3 scripts/figures.py")

    def test_results_reach_all_three_and_other_rows_stay(self):
        tools = {"pytorch": 90, "pytorch+unrolled": 80, "jax": 70, "jax_gib": 1}
        status, page, chart, readme = self.write(
            [result("round_trip", 1, 1, "us"), "a warning", result("sgemm", 5.005, 5, "ms")],
            [
                result("round_trip", 3.33, 9, "us"),
                result("gpt2_tuned", 35, 70, "ms", **tools),
                result("eager/sort", 1234.5, 2469, "us"),
                result("launch", 7, None, "us"),
            ],
        )
        self.assertEqual(status, 0)
        changed = set(page.splitlines()) - set(texts(ROOT)[0].splitlines())
        self.assertEqual(len(changed), 4)
        self.assertRegex(page, r"`runtime/round_trip` .* \| 3.33 µs \| 9.00 µs \| .* \| 0.37 \|")
        self.assertIn("| 5.005 ms | 5.000 ms | cuBLAS | 1.001 |", page)
        self.assertIn("| 35.0 ms | 80.0 ms | 70.0 ms | 0.50 |", page)
        self.assertIn("| 1234 µs | 2469 µs | 0.50 |", page)
        self.assertRegex(chart, r">round_trip</text>\s*<rect.*\s*<text[^>]*>0.37<")
        self.assertIn("| 3.33 µs | 9.00 µs, in hand-written CUDA |", readme)
        self.assertIn("<!-- gpt2 --> | 35.0 ms | 70.0 ms,", readme)

    def test_results_from_a_card_that_the_page_does_not_name_are_refused(self):
        lines = [result("sgemm", 1, 2, "ms", device="Another Card")]
        self.assertTrue(self.write(lines) == [1, *texts(ROOT)])


if __name__ == "__main__":
    unittest.main()
