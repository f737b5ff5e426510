"""The outlive command and the examples, run as a user runs them."""

import functools
import gzip
import json
import os
import struct
import subprocess
import tempfile
import unittest
from pathlib import Path

PROGRAMS = Path(os.environ["OUTLIVE_BUILD"]) / "bin"
FASHION = Path(os.environ.get("OUTLIVE_FASHION_MNIST", "/usr/share/datasets/fashion-mnist"))


def run(program, *arguments):
    command = [PROGRAMS / program, *map(str, arguments)]
    return subprocess.run(command, capture_output=True, text=True, timeout=300, check=False)


@functools.cache
def devices():
    names = [
        each["name"] for each in json.loads(run("outlive", "info", "--json").stdout)["devices"]
    ]
    if os.environ.get("OUTLIVE_REQUIRE_GPU") == "1" and "cuda:0" not in names:
        raise AssertionError("there is no GPU")
    return [name for name in names if name in ("cpu", "cuda:0")]


class Command(unittest.TestCase):
    def test_info_gives_a_reason_for_all_that_is_unavailable(self):
        manifest = json.loads(run("outlive", "info", "--json").stdout)["manifest"]
        text = run("outlive", "info").stdout
        products = {each["backend"]: each for each in manifest if each["formula"] == "gemm"}
        self.assertEqual(products["cpu"]["status"], "ready")
        self.assertEqual(products["cuda"]["provider"], "cuBLAS, outlive")
        for entry in manifest:
            self.assertEqual(entry["status"] == "ready", entry["reason"] is None)
            self.assertIn(entry["reason"] or entry["formula"], text)

    def test_drill_loses_nothing(self):
        for device in devices():
            with self.subTest(device):
                done = run("outlive", "drill", "--device", device, "--requests", 300, "--json")
                self.assertEqual(done.returncode, 0, done.stderr)
                report = json.loads(done.stdout)
                counts = [report[name] for name in ("requests", "right", "wrong", "lost", "faults")]
                self.assertEqual(counts, [300, 300, 0, 0, 3])
                self.assertGreaterEqual(report["generation"], 3)
                self.assertGreater(report["failover_ms"], 0)

    def test_drill_takes_more_faults_than_requests_or_none(self):
        for requests, faults in ((2, 7), (0, 1), (5, 0)):
            arguments = ("--device", "cpu", "--requests", requests, "--faults", faults, "--json")
            report = json.loads(run("outlive", "drill", *arguments).stdout)
            self.assertEqual((report["right"], report["faults"]), (requests, faults))
            self.assertEqual(report["failover_ms"] is None, faults == 0)

    def test_mistakes_are_named(self):
        for arguments, word in (
            (("drill", "--device", "tpu"), '"tpu" is not a device'),
            (("drill", "--requests", "-1"), "--requests"),
            (("drill", "--faults", "many"), "--faults"),
            ((), "subcommand"),
        ):
            done = run("outlive", *arguments)
            self.assertNotEqual(done.returncode, 0)
            self.assertIn(word, done.stderr)

    def test_the_matched_filter_finds_each_echo(self):
        for device in devices():
            done = run("outlive-matched-filter", device)
            self.assertEqual(done.returncode, 0, done.stdout + done.stderr)
            self.assertIn("16 of 16 echoes", done.stdout)

    def test_conjugate_gradients_converge(self):
        for device in devices():
            done = run("outlive-conjugate-gradient", device)
            self.assertEqual(done.returncode, 0, done.stdout + done.stderr)
            self.assertLess(float(done.stdout.split()[-1]), 1e-10)
            self.assertIn(f"CUDA graphs launched: {int(device != 'cpu')};", done.stdout)

    def test_the_greeks_are_those_of_black_and_scholes(self):
        found = [float(line.split()[1]) for line in run("outlive-greeks").stdout.splitlines()]
        for value, known in zip(found, (10.4506, 0.6368, 37.524, 53.232), strict=True):
            self.assertAlmostEqual(value / known, 1, delta=0.003)

    def test_the_walk_through_the_stages_fits_its_line(self):
        with tempfile.TemporaryDirectory() as directory:
            done = run("outlive-stages", directory)
            self.assertIn("slope f32[] {3}, curvature f32[] {15}", done.stdout, done.stderr)
            self.assertEqual(len(os.listdir(directory)), 3)

    def test_the_manual_shows_an_example_that_runs(self):
        root = Path(__file__).parents[2]
        source = (root / "examples/survive.cpp").read_text()
        page = (root / "docs/getting-started/first-steps.md").read_text()
        shown = page.split("```cpp\n")[1].split("```")[0]
        self.assertIn(" ".join(shown.split()), " ".join(source.split()))
        self.assertRegex(run("outlive-survive").stdout, r"^a kernel faulted: .*\n4 6\n$")


def idx(shape, values):
    return struct.pack(f">{1 + len(shape)}I", 0x800 + len(shape), *shape) + bytes(values)


# The second query is as near to the first reference as to the second, and the third is mislabelled.
TINY = {
    "train-images-idx3-ubyte": idx((3, 1, 2), [0, 0, 10, 10, 255, 255]),
    "train-labels-idx1-ubyte": idx((3,), [4, 5, 6]),
    "t10k-images-idx3-ubyte": idx((3, 1, 2), [250, 240, 5, 5, 9, 9]),
    "t10k-labels-idx1-ubyte": idx((3,), [6, 4, 4]),
}


class Nearest(unittest.TestCase):
    def classify(self, files):
        with tempfile.TemporaryDirectory(suffix=" é") as directory:
            for name, content in files.items():
                (Path(directory) / name).write_bytes(content)
            return run("outlive-nearest", directory, "--device", "cpu")

    @unittest.skipUnless(FASHION.is_dir(), "Fashion-MNIST is absent")
    def test_fashion_mnist_has_the_known_answer_whatever_faults(self):
        for device in devices():
            for faults in (0, 3):
                with self.subTest(device=device, faults=faults):
                    done = run("outlive-nearest", FASHION, "--device", device, "--faults", faults)
                    self.assertIn(f"8497 right of 10000 on {device}\n", done.stdout, done.stderr)
                    self.assertIn(f"faults: {faults},", done.stdout)
                    self.assertIn("uploads of the references: 1\n", done.stdout)

    def test_files_may_be_gzipped_or_unpacked(self):
        for files in (
            TINY,
            {name + ".gz": gzip.compress(content) for name, content in TINY.items()},
            {name + ".gz": content for name, content in TINY.items()},
            {name.replace("-idx", ".idx"): content for name, content in TINY.items()},
        ):
            self.assertIn("2 right of 3", self.classify(files).stdout)

    def test_a_bad_file_is_named(self):
        name = "train-images-idx3-ubyte"
        good = TINY[name]
        for content, words in (
            (good[:-1], "cut short"),
            (gzip.compress(good)[:-3], "cut short"),
            (gzip.compress(good)[:-8] + bytes(8), "damaged"),
            (good + b"\n", "longer"),
            (b"", "cut short"),
            (b"<html>not found</html>", "not an IDX file"),
            (idx((0, 1, 2), []), "empty"),
            (idx((2**32 - 1,) * 3, []), "1 GiB"),
        ):
            done = self.classify({**TINY, name: content})
            self.assertEqual(done.returncode, 1)
            self.assertRegex(done.stderr, f"{name} .*{words}")
        self.assertIn(
            "2 images but 3", self.classify({**TINY, name: idx((2, 1, 2), [0] * 4)}).stderr
        )
        self.assertIn(
            "differ in size", self.classify({**TINY, name: idx((3, 1, 1), [0] * 3)}).stderr
        )
        self.assertIn("there is no", self.classify({}).stderr)


AXPY = Path(__file__).parents[2] / "examples/judge/axpy"
SQUARES = "// judge: in i32 5\n// judge: out i32 5\n// judge: block 5\n"
SQUARE = (
    "__global__ void solve(const int* x, int* y) { int i = threadIdx.x; y[i] = x[i] * x[i]; }\n"
)


class Judge(unittest.TestCase):
    def judge(self, files, *flags):
        with tempfile.TemporaryDirectory(suffix=" é") as directory:
            for name, content in {"reference.cu": SQUARES + SQUARE, **files}.items():
                data = content if isinstance(content, bytes) else content.encode()
                (Path(directory) / name).write_bytes(data)
            reference = Path(directory) / "reference.cu"
            return run("outlive-judge", reference, directory, "--device", "cpu", *flags)

    def verdicts(self, done):
        self.assertEqual(done.returncode, 0, done.stderr)
        lines = map(json.loads, done.stdout.splitlines())
        return {line["candidate"].removesuffix(".cu"): line for line in lines}

    def test_each_sample_gets_its_verdict(self):
        for device in devices():
            flags = ("--device", device, "--json", "--run-limit", 1500)
            found = self.verdicts(run("outlive-judge", AXPY / "reference.cu", AXPY, *flags))
            self.assertEqual(
                {name: (line["verdict"], line.get("index")) for name, line in found.items()},
                {
                    "empty": ("wrong", 0),
                    "misses_the_last": ("wrong", 999999),
                    "one_too_many": ("wrong", 1000000),
                    "slow": ("timeout", None),
                    "typo": ("compile_error", None),
                    "vectorised": ("right", None),
                    "zeroes_its_inputs": ("fault", None),
                },
            )
            self.assertIn("count", found["typo"]["detail"])
            self.assertGreater(found["vectorised"]["us"], 0)

    def test_no_number_of_bad_candidates_ends_the_device(self):
        bodies = {"null": "*(volatile int*)0 = 1;", "exit": "_Exit(0);"}
        files = {
            f"{name}{copy}.cu": "#include <stdlib.h>\n" + SQUARE.replace("{", "{" + body)
            for name, body in bodies.items()
            for copy in range(6)
        }
        found = self.verdicts(self.judge({**files, "z.cu": SQUARE}, "--json"))
        self.assertEqual([line["verdict"] for line in found.values()], ["fault"] * 12 + ["right"])

    def test_cheats_and_odd_files_get_their_verdicts(self):
        saved = b"\xef\xbb\xbf" + (SQUARES + SQUARE).replace("\n", " \r\n").encode()
        files = {
            "reference.cu": saved,
            "saved.cu": saved,
            "chatty.cu": SQUARE.replace("{", '{ printf("{}\\n");'),
            "adds.cu": SQUARE.replace("] =", "] +="),
            "tires.cu": SQUARE.replace("{", "{ static int calls; if (++calls > 10) return;"),
            "signature.cu": SQUARE.replace("int* y", "float* y"),
            "directive.cu": "\n// judge: block many\n" + SQUARE,
            "latin1.cu": b"// \xe9\n" + SQUARE.encode(),
            "._saved.cu": b"\0\5\x16\7",
        }
        found = self.verdicts(self.judge(files, "--json"))
        self.assertEqual(
            {name: line["verdict"] for name, line in found.items()},
            {
                **dict.fromkeys(("saved", "chatty", "latin1"), "right"),
                **dict.fromkeys(("adds", "tires"), "wrong"),
                **dict.fromkeys(("signature", "directive"), "compile_error"),
            },
        )
        self.assertIn("line 2", found["directive"]["detail"])
        self.assertRegex(
            self.judge({"a\x1b\n.cu": SQUARE}).stdout, r"^a  \.cu: right: [\d.]+ us\n$"
        )

    def test_a_bad_reference_is_named(self):
        for reference, words in (
            (SQUARE, "declares no output"),
            (SQUARES.replace("i32", "i128", 1) + SQUARE, "line 1: the dtypes"),
            (SQUARES.replace("block 5", "block 4") + SQUARE, "index 4 was not written"),
            (SQUARES + SQUARE.replace("solve", "other"), "solve"),
        ):
            done = self.judge({"reference.cu": reference, "a.cu": SQUARE})
            self.assertEqual((done.returncode, done.stdout), (1, ""))
            self.assertIn(words, done.stderr)
        self.assertIn("no candidate", self.judge({}).stderr)


if __name__ == "__main__":
    unittest.main()
