import json
import logging
import os
import sys
from importlib import import_module
from pathlib import Path

name, arguments, answer = sys.argv[1:]
module, function = name.split(".")
logging.basicConfig()
logging.getLogger("pantheon360").setLevel(logging.INFO)  # which says when kernels are compiled
result = getattr(import_module(f"timing.workers.{module}"), function)(*json.loads(arguments))
Path(answer).write_text(json.dumps(result, default=str))
sys.stdout.flush()
os._exit(0)  # the bpy wheel may crash while shutting down
