"""cleanvision's default search for issues in a folder, with two jobs: issues.py FOLDER."""

import os
import sys

if __name__ == "__main__":
    os.environ["TQDM_DISABLE"] = "1"
    from cleanvision import Imagelab

    Imagelab(data_path=sys.argv[1], verbose=False).find_issues(n_jobs=2, verbose=False)
