"""The authors' name for `prism-nb extract-documents`."""

import sys

from prism_nb.cli.main import main

if __name__ == "__main__":
    sys.exit(main(["extract-documents", *sys.argv[1:]], as_authors=True))
