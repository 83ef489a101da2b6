# /// script
# requires-python = ">=3.10,<3.13"
# dependencies = ["rknn-toolkit2==2.5.0", "opencv-python-headless", "setuptools<81"]
#
# [tool.uv]
# override-dependencies = ["opencv-python; python_version < '0'", "torch==2.4.0"]
# ///
"""Print the path of a Python that has rknn-toolkit2, when uv runs this as a script.

uv makes that environment from the lines above, and keeps it. pyproject.toml gives their reasons.
"""

import sys

if __name__ == "__main__":
    print(sys.executable)
