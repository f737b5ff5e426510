"""Each emitted module is compiled and run by XLA, and gives the interpreter's results."""

import unittest

import jax
import numpy as np
from jax.extend.backend import get_backend
from samples import FOLDER, arrays, assert_close

jax.config.update("jax_enable_x64", True)
BACKEND = get_backend("cpu")


def run(case):
    device = BACKEND.local_devices()[0]
    module = (case / "module.mlir").read_text()
    program = BACKEND.compile_and_load(
        module, [device], jax.extend.backend.get_compile_options(1, 1)
    )
    arguments = [jax.device_put(each, device) for each in arrays(case, "argument")]
    return [np.asarray(each) for each in program.execute(arguments)]


class Xla(unittest.TestCase):
    def test_each_module_gives_the_results_of_the_interpreter(self):
        cases = sorted(FOLDER.glob("*/*"))
        self.assertGreater(len(cases), 300)
        for case in cases:
            with self.subTest(case.name):
                pairs = list(zip(arrays(case, "result"), run(case), strict=True))
                if case.suffix == ".bf16":
                    # Between the steps XLA keeps more digits. Each side is within the bound.
                    for (ours, theirs), error in zip(pairs, arrays(case, "error"), strict=True):
                        self.assertEqual((ours.dtype, ours.shape), (theirs.dtype, theirs.shape))
                        self.assertTrue((abs(ours - theirs) <= 2 * error).all(), (ours, theirs))
                    continue
                for ours, theirs in pairs:
                    narrow = case.suffix == ".f32" or ours.dtype == np.float32
                    assert_close(ours, theirs, 2e-5 if narrow else 1e-11)

    def test_draws_have_the_same_bits(self):
        case = FOLDER / "others/decoding"
        for ours, theirs in zip(arrays(case, "result")[:2], run(case)[:2], strict=True):
            np.testing.assert_array_equal(ours, theirs)

    def test_a_training_step_uses_the_ops_that_backends_are_tuned_for(self):
        module = (FOLDER / "training/adam/module.mlir").read_text()
        for op in ("gather", "scatter", "convolution", "reduce_window", "dot_general"):
            self.assertIn(f'"stablehlo.{op}"', module)


if __name__ == "__main__":
    unittest.main()
