"""Operations on each element, with NumPy's broadcasting and promotion.

A few are primitives of the tape, and the others are composed of those; see `applying.composite`.
"""

from .activations import *
from .applying import broadcast_shapes as broadcast_shapes
from .applying import shortcuts as shortcuts
from .arithmetic import *
from .comparisons import *
from .exponentials import *
from .floats import *
from .logic import *
from .rounding import *
from .trigonometry import *
