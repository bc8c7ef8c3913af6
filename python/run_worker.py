"""What the server starts. It holds no logic, as a script is compiled again at every start."""

import os
import sys

if __name__ == "__main__":
    # Python does this itself, except under PYTHONSAFEPATH.
    folder = os.path.dirname(os.path.realpath(__file__))
    if folder not in sys.path[:1]:
        sys.path.insert(0, folder)

    from torchd_worker.main import main

    sys.exit(main())
