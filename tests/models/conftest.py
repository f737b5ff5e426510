"""Published models and models of real sizes, which CI does not run."""

import sys
from pathlib import Path

sys.path.append(str(Path(__file__).parents[1] / "python"))  # For `support`.
sys.path.append(str(Path(__file__).parents[2] / "bench/generate"))  # For `llamas`.
