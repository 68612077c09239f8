"""Print the seconds that XProf takes for its kernel table, its imports left out, and the number of
kernels in that table.

Usage: xprof_kernel_stats.py FILE.xplane.pb
"""

import json
import shutil
import sys
import tempfile
import time
from pathlib import Path

from xprof.convert import raw_to_tool_data

# XProf writes cache files beside its input, so it gets a private copy.
with tempfile.TemporaryDirectory() as folder:
    path = str(shutil.copyfile(sys.argv[1], Path(folder) / "host.xplane.pb"))
    start = time.perf_counter()
    options = {"use_saved_result": False}
    data, _ = raw_to_tool_data.xspace_to_tool_data([path], "kernel_stats", options)
    seconds = time.perf_counter() - start

table = json.loads(data)
column = [column["id"] for column in table["cols"]].index("occurrences")
print(seconds, sum(row["c"][column]["v"] for row in table["rows"]))
