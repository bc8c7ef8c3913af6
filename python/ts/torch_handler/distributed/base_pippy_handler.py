"""Left out. Importing it says so."""

from ts._left_out import left_out

raise left_out(__name__, "PiPPy")
