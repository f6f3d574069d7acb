"""The authors' name for `prism-nb score-reports`."""

import sys

from prism_nb.cli.main import main

if __name__ == "__main__":
    sys.exit(main(["score-reports", *sys.argv[1:]], as_authors=True))
