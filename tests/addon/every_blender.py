"""Runs the add-on's tests on Blender 4.2, 4.5 and the newest release. Further arguments go to pytest.

Run it with the Python that has the engine. uv keeps each bpy, of about 1 GB, in its own cache.
"""

import os
import shutil
import subprocess
import sys
import sysconfig
from pathlib import Path

BLENDERS = {"bpy==4.2.*": "3.11", "bpy==4.5.*": "3.11", "bpy>=5.1": "3.13"}

if __name__ == "__main__":
    os.environ["PATH"] = os.pathsep.join([sysconfig.get_path("scripts"), os.environ["PATH"]])
    if not (shutil.which("pantheon360") and shutil.which("uv")):
        sys.exit("Install the project with its `test` extra first.")
    here, codes = Path(__file__).parent, {}
    for requirement, python in BLENDERS.items():
        uv = ["uv", "run", "--isolated", "--no-project", "--python", python]
        packages = [f"--with={package}" for package in (requirement, "av", "pillow", "psutil", "pytest")]
        pytest = ["python", "-m", "pytest", f"--confcutdir={here}", here, *sys.argv[1:]]
        codes[requirement] = subprocess.call([*uv, *packages, *pytest])
    for requirement, code in codes.items():
        print(f"{requirement}: {'FAILED' if code else 'passed'}")
    sys.exit(any(codes.values()))
