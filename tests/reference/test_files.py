"""Files pass between Outlive and the libraries that define their formats."""

import itertools
import json
import subprocess
import unittest
import zlib
from pathlib import Path

import ml_dtypes
import numpy as np
from safetensors import safe_open
from safetensors.numpy import save_file
from samples import FOLDER, PROGRAM

CODES = ["f8", "f4", "f2", "c8", "c16", "i1", "u1", "i4", "u4", "i8", "u8", "b1"]


def sample(dtype, shape):
    values = np.arange(np.prod(shape, dtype=int)).reshape(shape) * 3 % 7
    return np.asarray(values * (1 + 2j) if np.dtype(dtype).kind == "c" else values).astype(dtype)


class Files(unittest.TestCase):
    def test_npy_in_each_order_endianness_and_version(self):
        layouts = itertools.cycle(itertools.product("CF", "<>", "CF", "<>", (1, 2, 3)))
        for code, shape in itertools.product(CODES, [(), (0, 2), (5,), (2, 3, 4), (3, 2)]):
            order, end, to_order, to_end, version = next(layouts)
            array = np.array(sample(code, shape), end + code, order=order)
            source, target = FOLDER / "from.npy", FOLDER / f"{to_order}{to_end}.npy"
            with source.open("wb") as file:
                np.lib.format.write_array(file, array, (version, 0))
            subprocess.run([PROGRAM, source, target], check=True)
            back = np.load(target)
            self.assertEqual((back.dtype, back.shape), (np.dtype(to_end + code), shape))
            self.assertTrue(back.flags[to_order + "_CONTIGUOUS"])
            np.testing.assert_array_equal(back, array)

    def test_safetensors_with_each_dtype_and_any_name(self):
        dtypes = [*(code for code in CODES if code != "c16"), ml_dtypes.bfloat16]
        tensors = {f'é"\n{i}': sample(dtype, (i % 3, 3)) for i, dtype in enumerate(dtypes * 2)}
        tensors["scalar"] = sample("f4", ())
        save_file(tensors, FOLDER / "from.safetensors", {"author": "a\\b"})
        subprocess.run([PROGRAM, FOLDER / "from.safetensors", FOLDER / "to"], check=True)
        with safe_open(FOLDER / "to", "numpy") as file:
            self.assertEqual(
                (set(file.keys()), file.metadata()), (set(tensors), {"author": "a\\b"})
            )
            for name, array in tensors.items():
                np.testing.assert_array_equal(file.get_tensor(name), array, strict=True)

    def test_checksums_are_as_documented_in_a_file_that_the_library_reads(self):
        stored = Path(__file__).parents[1] / "fixtures/train-2.safetensors"
        subprocess.run([PROGRAM, stored, FOLDER / "to"], check=True)
        with safe_open(FOLDER / "to", "numpy") as file:
            metadata = file.metadata()
            checksums = json.loads(metadata.pop("outlive_checksums"))
            tensors = {}
            for name in file.keys():  # noqa: SIM118
                part = file.get_slice(name)
                kind = " ".join(map(str, (part.get_dtype(), *part.get_shape())))
                tensors[name] = zlib.crc32(kind.encode() + file.get_tensor(name).tobytes())
        metadata = {key: zlib.crc32(value.encode()) for key, value in metadata.items()}
        self.assertEqual(checksums, {"metadata": metadata, "tensors": tensors})


if __name__ == "__main__":
    unittest.main()
