"""What `torchd export` starts, with the folder that holds its job."""

import os
import sys

if __name__ == "__main__":
    # Python does this itself, except under PYTHONSAFEPATH.
    sys.path.insert(0, os.path.dirname(os.path.realpath(__file__)))

    from torchd_export.main import main

    sys.exit(main(sys.argv[1]))
