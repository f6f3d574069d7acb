"""The authors' name for `prism-nb run`."""

import sys

from prism_nb.cli.main import main

if __name__ == "__main__":
    sys.exit(main(["run", *sys.argv[1:]], as_authors=True))
