"""Print the seconds that HolisticTraceAnalysis takes to load a Kineto trace and break its kernels
down, its imports left out, and the number of rows in that breakdown.

Usage: hta_breakdown.py FILE.json.gz
"""

import sys
import time

from hta.trace_analysis import TraceAnalysis

start = time.perf_counter()
analysis = TraceAnalysis(trace_files={0: sys.argv[1]}, trace_dir="")
_, kernels = analysis.get_gpu_kernel_breakdown(visualize=False)
print(time.perf_counter() - start, len(kernels))
