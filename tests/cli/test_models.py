"""The example that trains a convolutional network."""

import json
import tempfile
import unittest
from pathlib import Path

import numpy as np
from test_commands import FASHION, devices, idx, run


class InFolder(unittest.TestCase):
    def folder(self, files):
        directory = tempfile.TemporaryDirectory(suffix=" é")
        self.addCleanup(directory.cleanup)
        folder = Path(directory.name)
        for name, content in files.items():
            if content is not None:
                data = content if isinstance(content, bytes) else json.dumps(content).encode()
                (folder / name).write_bytes(data)
        return folder

    def report(self, *command):
        done = run(*command, "--json")
        self.assertEqual(done.returncode, 0, done.stderr)
        return json.loads(done.stdout)

    def assert_refused(self, words, *command):
        done = run(*command)
        self.assertGreater(done.returncode, 0)
        self.assertRegex(done.stderr, words)


def bars(name, count, height=8, width=10, mislabelled=0):
    """Noise, with a bright column at the place that the label gives."""
    generator = np.random.default_rng(count)
    labels = generator.integers(0, 10, count, np.uint8)
    images = generator.integers(0, 100, (count, height, width), np.uint8)
    images[np.arange(count), :, labels % width] = 255
    labels[count - mislabelled :] = (labels[count - mislabelled :] + 1) % 10
    return {
        f"{name}-images-idx3-ubyte": idx(images.shape, images.tobytes()),
        f"{name}-labels-idx1-ubyte": idx(labels.shape, labels.tobytes()),
    }


class Fashion(InFolder):
    def test_it_learns_and_counts_each_test_image_once(self):
        folder = self.folder(bars("train", 400) | bars("t10k", 263, mislabelled=7))
        for device in devices():
            command = ("outlive-fashion", folder, "--device", device, "--steps", 80, "--batch", 16)
            first, again, other = (self.report(*command, "--seed", seed) for seed in (1, 1, 2))
            self.assertEqual((first["right"], first["tested"]), (256, 263))
            self.assertEqual(first["accuracy"], 256 / 263)
            self.assertEqual(first["loss"], again["loss"])
            self.assertNotEqual(first["loss"], other["loss"])

    @unittest.skipUnless(FASHION.is_dir(), "Fashion-MNIST is absent")
    def test_fashion_mnist_reaches_90_percent_on_a_gpu(self):
        if "cuda:0" not in devices():
            self.skipTest("there is no GPU")
        report = self.report("outlive-fashion", FASHION, "--device", "cuda:0")
        self.assertEqual(report["tested"], 10000)
        self.assertGreaterEqual(report["right"], 9000)

    def test_unsuitable_data_is_named(self):
        good = bars("train", 3) | bars("t10k", 2)
        for files, words in (
            (good | bars("t10k", 2, 10, 8), "differ in size"),
            (bars("train", 3, 3) | bars("t10k", 2, 3), "at least 4 by 4"),
            (good | {"t10k-labels-idx1-ubyte": idx((2,), [0, 10])}, "from 0 to 9"),
            (bars("train", 3), "there is no .*t10k-images"),
        ):
            self.assert_refused(words, "outlive-fashion", self.folder(files), "--device", "cpu")


if __name__ == "__main__":
    unittest.main()
