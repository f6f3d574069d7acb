"""The authors' name for `prism-nb score`."""

import sys

from prism_nb.cli.main import main

if __name__ == "__main__":
    sys.exit(main(["score", *sys.argv[1:]]))
