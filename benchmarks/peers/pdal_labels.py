#!/usr/bin/env python3
"""Peer: PDAL's label-free route to ground, vegetation and building. Usage: pdal_labels.py IN OUT

Needs conda-forge's pdal on the PATH, or at $PDAL. The thresholds are the best of 32 settings
tried on eight labelled tiles.
"""

import json
import os
import subprocess
import sys

ROOF = "Classification == 5 && HeightAboveGround > 2 && SurfaceVariation < 0.06 && NumberOfReturns == 1"
STAGES = [
    {"type": "readers.las", "filename": sys.argv[1]},
    {
        "type": "filters.assign",
        "value": [
            "Classification = 1",
            "ReturnNumber = 1 WHERE ReturnNumber < 1",
            "NumberOfReturns = 1 WHERE NumberOfReturns < 1",
        ],
    },
    {"type": "filters.smrf"},
    {"type": "filters.hag_nn"},
    {"type": "filters.covariancefeatures", "knn": 20, "threads": 2, "feature_set": "SurfaceVariation", "mode": "Raw"},
    {
        "type": "filters.assign",
        "value": ["Classification = 5 WHERE Classification != 2", f"Classification = 6 WHERE {ROOF}"],
    },
    {"type": "writers.las", "filename": sys.argv[2], "forward": "all"},
]
subprocess.run([os.environ.get("PDAL", "pdal"), "pipeline", "--stdin"], input=json.dumps(STAGES), text=True, check=True)
