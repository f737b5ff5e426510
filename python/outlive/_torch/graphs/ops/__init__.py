"""The rules for ATen's operators, by family. Importing a module enters its rules in the table."""

from . import attention as attention
from . import clamping as clamping
from . import control as control
from . import creation as creation
from . import elementwise as elementwise
from . import images as images
from . import indexing as indexing
from . import losses as losses
from . import norms as norms
from . import products as products
from . import reductions as reductions
from . import selection as selection
from . import shapes as shapes
