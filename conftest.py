from importlib.util import find_spec

# Looking for doctests imports every module, and these two need the deep extra.
if not (find_spec("torch") and find_spec("transformers")):
    collect_ignore = ["fec_lib/scenes/features/network.py", "fec_lib/scenes/features/layers.py"]
