"""Journals, the batching example and training under launchers, run as a user runs them."""

import json
import signal
import socket
import sqlite3
import subprocess
import sys
import tempfile
import time
import unittest
from contextlib import closing
from pathlib import Path

from test_commands import PROGRAMS, devices, run
from test_train import TEXT

PROMTOOL = Path(__file__).parents[2] / "build/tools/promtool"
TWO_RANKS = Path(__file__).parents[1] / "two-ranks"


def under_mpirun(*command):
    return subprocess.run(
        [TWO_RANKS, *map(str, command)],
        capture_output=True,
        text=True,
        timeout=600,
        check=False,
    )


class InFolder(unittest.TestCase):
    def setUp(self):
        self.folder = Path(self.enterContext(tempfile.TemporaryDirectory(suffix=" é")))

    def report(self, done):
        self.assertEqual(done.returncode, 0, done.stdout + done.stderr)
        return json.loads(done.stdout)


class Replay(InFolder):
    def record(self, device="cpu"):
        path = self.folder / device
        flags = ("--device", device, "--requests", 100, "--journal", path, "--json")
        self.report(run("outlive", "drill", *flags))
        return path

    def test_a_fresh_process_reproduces_each_fault(self):
        for device in devices():
            with self.subTest(device):
                report = self.report(run("outlive", "replay", self.record(device), "--json"))
                self.assertIsNone(report["difference"])
                self.assertGreater(report["jobs"], 100)
                titles = [each["title"] for each in report["failures"]]
                self.assertEqual(titles, ["store", "store", "overstay"])

    def test_a_journal_that_sigkill_cut_short_opens(self):
        path = self.folder / "journal"
        flags = ["--device", "cpu", "--requests", "100000000", "--faults", "0", "--journal", path]
        with subprocess.Popen([PROGRAMS / "outlive", "drill", *flags]) as recording:
            while recording.poll() is None and not (path.exists() and path.stat().st_size > 4e6):
                time.sleep(0.01)
            recording.send_signal(signal.SIGKILL)
        report = self.report(run("outlive", "replay", path, "--json"))
        self.assertEqual((report["difference"], report["failures"]), (None, []))
        with closing(sqlite3.connect(path)) as database:
            (jobs,) = database.execute("SELECT count(*) FROM records WHERE kind = 'job'").fetchone()
        self.assertGreater(jobs, 0)
        self.assertEqual(report["jobs"], jobs)

    def test_what_is_wrong_with_one_is_named(self):
        path = self.record()
        for change, words in (
            ("DELETE FROM records WHERE kind = 'data'", "an upload is missing"),
            ("PRAGMA user_version = 2", "has version 2"),
        ):
            with closing(sqlite3.connect(path, isolation_level=None)) as database:
                database.execute(change)
            done = run("outlive", "replay", path)
            self.assertEqual((done.returncode, done.stdout), (1, ""))
            self.assertIn(words, done.stderr)
        self.assertIn("runs the code", " ".join(run("outlive", "replay", "--help").stdout.split()))


class Serve(InFolder):
    def serve(self, device, *flags):
        flags = ("--device", device, "--requests", 3000, "--kills", 4, "--json", *flags)
        return self.report(run("outlive-serve", *flags))

    def test_each_request_ends_rightly_and_the_weights_go_up_once(self):
        for device in devices():
            with self.subTest(device):
                report = self.serve(device, "--trace", self.folder / "trace")
                self.assertEqual([report[key] for key in ("right", "wrong", "lost")], [3000, 0, 0])
                self.assertEqual(report["weight_uploads"], 1)
                self.assertLess(report["batches"], 3000)
                self.assertLessEqual(report["p50_ms"], report["p99_ms"])
                events = json.loads((self.folder / "trace").read_text())["traceEvents"]
                losses = [each for each in events if each["name"].endswith(" lost")]
                self.assertEqual((len(losses), report["workers_lost"]), (4, 4))


class Metrics(InFolder):
    def test_promtool_accepts_them(self):
        self.report(run("outlive-serve", "--requests", 500, "--metrics", self.folder / "metrics"))
        metrics = (self.folder / "metrics").read_bytes()
        done = subprocess.run(
            [PROMTOOL, "check", "metrics"], input=metrics, capture_output=True, check=False
        )
        self.assertEqual((done.returncode, done.stdout + done.stderr), (0, b""))
        self.assertIn(b"outlive_job_latency_seconds_bucket", metrics)


class Ranks(InFolder):
    def test_the_collectives_pass_between_processes(self):
        for device in devices():
            with self.subTest(device):
                wanted = f"--gtest_filter=Collective*/{device.partition(':')[0]}"
                done = under_mpirun(PROGRAMS / "outlive-conformance", wanted, "--gtest_color=no")
                self.assertEqual(done.returncode, 0, done.stdout + done.stderr)
                self.assertEqual(done.stdout.count("OK ] Collectives.WhenAWorkerDies"), 2)

    def test_training_ends_on_the_same_bits_after_a_kill_and_a_resume(self):
        (self.folder / "text").write_text(TEXT)
        for device in devices():
            train = ("train", self.folder / "text", "--device", device, "--json", "--steps")

            def together(*flags, train=train):
                return self.report(under_mpirun(PROGRAMS / "outlive", *train, *flags))

            with self.subTest(device):
                calm = together(1500)
                saving = ("--checkpoint", self.folder / "saved", "--checkpoint-period", 0)
                killed = together(1200, "--kill-at", 1100, *saving)
                self.assertEqual((calm["ranks"], calm["restarts"], killed["restarts"]), (2, 0, 1))
                resumed = together(1500, "--resume", self.folder / "saved")
                self.assertEqual(resumed["digest"], calm["digest"])
                alone = self.report(run("outlive", *train, 1500))
                self.assertAlmostEqual(calm["loss"], alone["loss"], places=3)

    def test_training_under_torchrun_has_the_bits_of_that_under_mpirun(self):
        (self.folder / "text").write_text(TEXT)
        train = [PROGRAMS / "outlive", "train", self.folder / "text", "--device", "cpu", "--json"]
        train += ["--steps", "20"]
        with socket.create_server(("127.0.0.1", 0)) as free:
            port = free.getsockname()[1]
        torchrun = [sys.executable, "-m", "torch.distributed.run", "--nproc_per_node=2"]
        torchrun += [f"--master_port={port}", "--monitor_interval=0.1", "--no_python"]
        done = subprocess.run(
            [*torchrun, *train],
            capture_output=True,
            text=True,
            timeout=600,
            check=False,
        )
        report, reference = self.report(done), self.report(under_mpirun(*train))
        self.assertEqual((report["ranks"], report["digest"]), (2, reference["digest"]))


if __name__ == "__main__":
    unittest.main()
