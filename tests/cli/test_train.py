"""`outlive train` and `outlive sample`, run as a user runs them.

Each new size of text or vocabulary costs a compilation, so most cases share one text.
"""

import contextlib
import itertools
import json
import math
import os
import pty
import re
import signal
import struct
import subprocess
import tempfile
import time
import unittest
import zlib
from pathlib import Path

from test_commands import PROGRAMS, devices, run

NAMES = Path(os.environ.get("OUTLIVE_DATA", ".")) / "names.txt"
FIXTURES = Path(__file__).parent.parent / "fixtures"

# With characters of each length in UTF-8, and some that JSON or a terminal gives a meaning to.
SYLLABLES = ("ka", "né", "語", "🙂o", '"\\', "\x1b\x9b")
WORDS = ["".join(parts) for parts in itertools.product(SYLLABLES, repeat=3)]
TEXT = "".join(word + "\n" for word in WORDS)
RESULT = ("digest", "loss", "held_out_loss", "samples")


def split(checkpoint):
    content = checkpoint.read_bytes()
    end = 8 + struct.unpack_from("<Q", content)[0]
    return json.loads(content[8:end]), content[end:]


def layout(checkpoint):
    header, _ = split(checkpoint)
    del header["__metadata__"]
    return [f"{name} {each['dtype']} {each['shape']}" for name, each in sorted(header.items())]


def await_new(path, count=1):
    """Waits until `path` has been replaced by one with other contents `count` times."""
    seen, limit = set(), time.monotonic() + 120
    while len(seen) <= count:
        assert time.monotonic() < limit, f"{path} is not being written"
        with contextlib.suppress(FileNotFoundError):
            seen.add(path.read_bytes())
        time.sleep(0.005)


def step_of(checkpoint):
    header, data = split(checkpoint)
    return struct.unpack_from("<q", data, header["optimizer.step"]["data_offsets"][0])[0]


class Train(unittest.TestCase):
    def setUp(self):
        self.folder = Path(self.enterContext(tempfile.TemporaryDirectory(suffix=" é")))
        self.text = self.write(TEXT.encode(), "text")
        self.saved = self.folder / "saved"

    def write(self, content, name="other"):
        (self.folder / name).write_bytes(content)
        return self.folder / name

    def report(self, *arguments):
        done = run("outlive", *arguments, "--json")
        self.assertEqual((done.returncode, done.stderr), (0, ""))
        return json.loads(done.stdout)

    def train(self, text, steps, *flags, device="cpu", numerics="exact"):
        flags = ("--steps", steps, "--device", device, "--numerics", numerics, *flags)
        return self.report("train", text, *flags)

    def assert_same(self, report, expected):
        self.assertEqual([report[key] for key in RESULT], [expected[key] for key in RESULT])

    def assert_refused(self, words, *arguments):
        done = run("outlive", *arguments, "--device", "cpu")
        self.assertNotEqual(done.returncode, 0)
        self.assertEqual(done.stdout, "")
        self.assertIn(words, done.stderr)

    @contextlib.contextmanager
    def endless(self, *flags):
        command = [PROGRAMS / "outlive", "train", self.text, "--steps", 10**12, *flags]
        command += ["--device", "cpu", "--numerics", "exact"]
        environment = {**os.environ, "TMPDIR": self.folder}
        with subprocess.Popen(
            list(map(str, command)), stderr=subprocess.PIPE, text=True, env=environment
        ) as process:
            try:
                yield process
            finally:
                process.kill()

    def assert_resumes(self, checkpoint):
        self.assertGreater(step_of(checkpoint), 0)
        steps = step_of(checkpoint) + 10
        resumed = self.train(self.text, steps, "--resume", checkpoint)
        self.assert_same(resumed, self.train(self.text, steps))

    def one_digest(self, text, steps, *flags):
        """The second half of each run is on the CPU, so a checkpoint also changes its device."""
        expected = self.train(text, steps, *flags)
        self.assertEqual((expected["steps"], expected["restarts"]), (steps, 0))
        self.assertGreater(expected["us_per_step"], 0)
        for device in devices():
            with self.subTest(device):
                killed = self.train(text, steps, *flags, "--kill-at", steps // 2, device=device)
                self.assert_same(killed, expected)
                self.assertEqual((killed["device"], killed["restarts"]), (device, 1))
                part = self.train(
                    text, steps // 3, *flags, "--checkpoint", self.saved, device=device
                )
                self.assertNotEqual(part["digest"], expected["digest"])
                self.assert_same(self.train(text, steps, "--resume", self.saved), expected)
        return expected

    def test_mlp_has_one_digest_and_learns(self):
        report = self.one_digest(self.text, 2500, "--seed", 7)
        self.assertLess(report["loss"], 1.2)
        self.assertLess(report["held_out_loss"], 1.4)
        self.assertNotEqual(self.train(self.text, 2500)["digest"], report["digest"])

    def test_small_has_one_digest_and_learns(self):
        report = self.one_digest(self.text, 3, "--model", "small")
        self.assertLess(report["loss"], math.log(len(set(TEXT))))
        # Its checkpoint is too large for a fixture, so only the names and the shapes are kept.
        stored = (FIXTURES / "train-small-1.txt").read_text()
        self.assertEqual(layout(self.saved), stored.splitlines())

    @unittest.skipUnless(NAMES.is_file(), "names.txt is not in OUTLIVE_DATA")
    def test_names_have_one_digest(self):
        self.assertLess(self.one_digest(NAMES, 3000)["held_out_loss"], 2.4)

    def test_repeatable_ends_on_the_same_bits_after_a_kill_at_either_end(self):
        for device in devices():
            options = {"device": device, "numerics": "repeatable"}
            expected = self.train(self.text, 200, **options)
            for step in (0, 200):
                killed = self.train(self.text, 200, "--kill-at", step, **options)
                self.assert_same(killed, expected)
                self.assertEqual(killed["restarts"], 1)

    def test_the_way_a_text_was_saved_makes_no_difference(self):
        expected = self.train(self.text, 20)
        for variant in (
            "\ufeff" + TEXT.replace("\n", "\r\n"),
            "\n \n" + TEXT.replace("\n", " \r\t\r\r"),
            TEXT.removesuffix("\n"),
        ):
            self.assert_same(self.train(self.write(variant.encode()), 20), expected)

    def test_a_text_may_be_one_character_or_one_long_line(self):
        tiny = self.train(self.write(b"a"), 100)
        self.assertEqual((tiny["held_out_loss"], tiny["samples"][0]), (None, "a"))
        long = self.train(self.write(b"abc" * 100_000), 300)
        self.assertLess(long["held_out_loss"], 0.1)
        self.assertEqual(max(map(len, long["samples"])), 120)

    def test_a_bad_text_is_named(self):
        for content, words in (
            (b"", "is empty"),
            (b"\xef\xbb\xbf \r\n\n", "is empty"),
            (
                "a\nné\n".encode("latin-1"),
                "is not UTF-8 text: line 2 has an invalid byte, at offset 3",
            ),
            ("ab\n".encode("utf-16"), "is not UTF-8"),
            ("ab\n".encode("utf-16-le"), "is not UTF-8 text: line 1 has a zero byte"),
            ("a語".encode()[:-1], "is not UTF-8"),
            (b"\xed\xa0\x80", "is not UTF-8"),
            (b"\xf4\x90\x80\x80", "is not UTF-8"),
            (b"a" * (2**26 + 1), "is larger than the limit of 64 MiB"),
            ("".join(map(chr, range(0x4E00, 0x8E00))).encode(), "has 16385 different characters"),
        ):
            self.assert_refused(f"other {words}", "train", self.write(content))
        self.assert_refused("No such file", "train", self.folder / "absent")
        self.assert_refused("Is a directory", "train", self.folder)

    def test_mistaken_flags_are_named(self):
        self.train(self.text, 20, "--checkpoint", self.saved)
        resume = ("--resume", self.saved)
        for words, *flags in (
            ("--model", "--model", "large"),
            ("--numerics", "--numerics", "0"),
            ("--steps", "--steps", "-1"),
            ("--seed", "--seed", "-1"),
            ("0 to 5", "--steps", 5, "--kill-at", 6),
            ("20 to 30", "--steps", 30, "--kill-at", 19, *resume),
            ("is at step 20", "--steps", 19, *resume),
            ("holds the model mlp", "--model", "small", *resume),
            ("began with the seed 0", "--seed", 1, *resume),
            ("overwrite the text", "--checkpoint", self.text),
            ("requires --checkpoint", "--checkpoint-period", 1),
            ("0 seconds or more", "--checkpoint", self.saved, "--checkpoint-period", "nan"),
        ):
            self.assert_refused(words, "train", self.text, *flags)
        reordered = self.write("\n".join(reversed(WORDS)).encode())
        self.assert_refused("another text", "train", reordered, *resume)

    def test_a_checkpoint_that_could_not_be_written_is_refused_at_the_start(self):
        (self.folder / "link").symlink_to("absent/saved")
        (self.folder / "loop").symlink_to("loop")
        for words, path in (
            ("not a regular file", self.folder),
            ("No such file", self.folder / "absent/saved"),
            ("No such file", f"{self.folder}/absent/"),
            ("No such file", self.folder / "link"),
            ("symbolic links", self.folder / "loop"),
            ("Not a directory", self.text / "saved"),
            ("too long", self.folder / ("x" * 300)),
        ):
            self.assert_refused(words, "train", self.text, "--steps", 10**12, "--checkpoint", path)
        self.assertEqual(sorted(os.listdir(self.folder)), ["link", "loop", "text"])

    def test_a_run_that_ends_before_its_first_step_leaves_what_was_there(self):
        for before in ([], ["saved"]):
            for name in before:
                self.write(b"an earlier run", name)
            done = run("outlive", "train", self.text, "--checkpoint", self.saved, "--device", "?")
            self.assertIn("is not a device", done.stderr)
            self.assertEqual(sorted(os.listdir(self.folder)), [*before, "text"])
        self.assertEqual(self.saved.read_bytes(), b"an earlier run")

    def test_a_run_that_is_killed_resumes_from_a_checkpoint_on_the_way(self):
        with self.endless("--checkpoint", self.saved, "--checkpoint-period", 0.01):
            await_new(self.saved, 3)
        self.assert_resumes(self.saved)

    def test_sigterm_leaves_a_checkpoint_though_it_comes_twice_and_so_does_sighup(self):
        for signals in ((signal.SIGTERM, signal.SIGTERM), (signal.SIGHUP, signal.SIGTERM)):
            self.saved.unlink(missing_ok=True)
            with self.endless("--checkpoint", self.saved, "--checkpoint-period", 0.1) as process:
                await_new(self.saved, 2)
                for number in signals:
                    process.send_signal(number)
                    time.sleep(0.001)
                report = process.stderr.read()
            self.assertIn(f"stopped at step {step_of(self.saved)};", report)

    def test_a_checkpoint_that_can_no_longer_be_written_loses_nothing(self):
        disk, away = self.folder / "disk", self.folder / "away"
        disk.mkdir()
        with self.endless("--checkpoint", disk / "saved", "--checkpoint-period", 0.01) as process:
            await_new(disk / "saved", 2)
            disk.rename(away)
            self.assertIn("will try again", process.stderr.readline())
            away.rename(disk)
            await_new(disk / "saved")
            disk.rename(away)
            process.terminate()
            report = process.stderr.read()
            self.assertEqual(process.wait(), 1)
        rescued = Path(re.search("the checkpoint is in (.*) instead", report)[1])
        self.assertGreater(step_of(rescued), step_of(away / "saved"))
        self.assert_resumes(rescued)

    def test_the_checkpoint_of_each_version_resumes_to_the_same_bits(self):
        """Each is of TEXT, after 100 exact steps with the seed 7."""
        digests = {"1": "2adf4733", "2": "2adf4733"}
        for version, digest in digests.items():
            resume = ("--resume", FIXTURES / f"train-{version}.safetensors")
            report = self.train(self.text, 120, *resume, "--checkpoint", self.saved)
            self.assertEqual(report["digest"], digest)
        self.assertIn(split(self.saved)[0]["__metadata__"]["outlive_train"], digests)

    def test_a_bad_checkpoint_is_named(self):
        self.train(self.text, 0, "--checkpoint", self.saved)
        header, data = split(self.saved)

        def changed(**metadata):
            words = json.dumps({**header, "__metadata__": metadata}).encode()
            return struct.pack("<Q", len(words)) + words + data

        checked = header["__metadata__"]
        # Version 1 has no checksums, which would find most of this first.
        good = {**checked, "outlive_train": "1"}
        del good["outlive_checksums"]
        start = header["hidden.weight"]["data_offsets"][0] - len(data)
        zeroed = bytearray(self.saved.read_bytes())
        zeroed[start : start + 4096] = bytes(4096)
        for content, words in (
            (self.saved.read_bytes()[:-1], "cut short"),
            (TEXT.encode(), "other: "),
            (changed(), "not a checkpoint of `outlive train`"),
            (zeroed, 'the tensor "hidden.weight" does not match its checksum'),
            (changed(**{**checked, "seed": "1"}), '"seed" does not match its checksum'),
            (changed(**{**good, "outlive_train": "2"}), "no valid outlive_checksums"),
            (changed(**{**good, "outlive_train": "3"}), "version 3, and this release reads 1 to 2"),
            (changed(**{**good, "outlive_train": "\x1b"}), "no valid outlive_train"),
            (changed(**{**good, "model": "large"}), "no valid model"),
            (changed(**{**good, "seed": "1x"}), "no valid seed"),
            (changed(**{**good, "vocabulary": ""}), "no valid vocabulary"),
            (changed(**{**good, "vocabulary": "\nab"}), "is damaged"),
            (changed(**{**good, "model": "small"}), "is damaged"),
        ):
            self.assert_refused(words, "sample", self.write(content))

    def test_a_checkpoint_is_all_that_sample_needs(self):
        trained = self.train(self.text, 1000, "--checkpoint", self.saved)
        self.text.unlink()
        header, data = split(self.saved)
        del header["__metadata__"]
        tensors = (data[slice(*header[name]["data_offsets"])] for name in sorted(header))
        self.assertEqual(trained["digest"], f"{zlib.crc32(b''.join(tensors)):08x}")

        for device in devices():
            sample = ("sample", self.saved, "--device", device)
            lines = self.report(*sample, "--lines", 43)["samples"]
            self.assertEqual((len(lines), lines[:8]), (43, trained["samples"]))
        self.assertEqual(set("".join(lines)), set("".join(SYLLABLES)))
        self.assertGreater(len(set(lines)), 20)
        self.assertNotEqual(self.report(*sample, "--seed", 1)["samples"], lines[:8])
        shown = run("outlive", *sample, "--lines", 43, "--length", 4).stdout
        harmless = str.maketrans("\x1b\x9b", "\ufffd\ufffd")
        self.assertEqual(shown.splitlines(), [line[:4].translate(harmless) for line in lines])

    def test_a_terminal_shows_progress_and_ctrl_c_leaves_a_checkpoint(self):
        screen, terminal = pty.openpty()
        self.addCleanup(os.close, screen)
        command = [PROGRAMS / "outlive", "train", self.text, "--steps", str(10**12)]
        command += ["--device", "cpu", "--numerics", "exact", "--checkpoint", self.saved]
        with subprocess.Popen(command, stderr=terminal) as process:
            os.close(terminal)
            shown = b""
            try:
                while b"loss" not in shown:
                    shown += os.read(screen, 4096)
            finally:
                process.send_signal(signal.SIGINT)
            with contextlib.suppress(OSError):  # How a terminal ends.
                while more := os.read(screen, 4096):
                    shown += more
        self.assertEqual(process.returncode, 1)
        self.assertRegex(shown, rb"\[\.{30}\] \d+/1000000000000  loss \d\.\d{4}")
        steps = int(shown.split(b"stopped at step ")[1].split(b";")[0])
        resumed = self.train(self.text, steps, "--resume", self.saved)
        self.assertIsNone(resumed["us_per_step"])
        self.assert_same(resumed, self.train(self.text, steps))


if __name__ == "__main__":
    unittest.main()
