#!/usr/bin/env python3
"""Peer: WhiteboxTools' label-free classifier, at its defaults. Usage: whitebox_labels.py IN OUT

Needs whitebox-workflows from PyPI (tried with 2.0.6). It beats PDAL on dense old towns, and fails on sparse data.
"""

import sys
import tempfile
from pathlib import Path

import laspy
import whitebox_workflows

with tempfile.TemporaryDirectory() as folder:
    source, result = Path(folder) / "in.las", Path(folder) / "out.las"
    points = laspy.read(sys.argv[1])
    points.write(source)
    tools = whitebox_workflows.WbEnvironment()
    tools.verbose = False
    tools.lidar.classify_lidar(input=str(source), output=str(result))
    points.classification = laspy.read(result).classification
    points.write(sys.argv[2])
